"""Divides by a softmax's sum after the contraction that reads it, where there are fewer elements.

sum((e / s) * v) becomes sum(e * v) / s, where s is the sum of e itself.
"""

from dataclasses import replace

from occ.ir.graph import Compute, Graph, Node, merged_sources
from occ.ir.index import product
from occ.ir.patterns import factors_of, varying
from occ.ir.program import Program
from occ.ir.scalar import Load, Tensor, is_op, less, select
from occ.passes._graphs import drop_unread


def _is_softmax(node: Compute, producers: dict[Tensor, Compute]) -> bool:
    if node.reduction or not is_op(node.body, "div"):
        return False
    terms, total = (
        producers.get(x.tensor) if isinstance(x, Load) else None for x in node.body.args
    )
    return bool(
        terms
        and total
        and is_op(terms.body, "exp")
        and total.combiner == "add"
        and isinstance(total.body, Load)
        and total.body.tensor is terms.result
    )


def _deferred(node: Node, softmaxes: dict[Tensor, Compute]) -> list[Node]:
    factors = factors_of(node.body, node.combiner) if isinstance(node, Compute) else ()
    for weights, values in zip(factors, factors[::-1]):
        if isinstance(node, Compute) and isinstance(weights, Load) and weights.tensor in softmaxes:
            softmax = softmaxes[weights.tensor]
            term, total = softmax.at(weights.indices).args
            if total.leaves.isdisjoint(varying(node.reduction_axes)) and 0 not in node.reduction:
                sums = replace(node, result=replace(node.result), body=term * values)
                quotient = sums.result[node.axes] / total
                if not all(isinstance(extent, int) for extent in node.reduction):
                    # A sum of nothing is 0, not 0 / 0.
                    quotient = select(less(0, product(node.reduction)), quotient, 0)
                return [sums, Compute(node.result, quotient, sources=merged_sources(softmax, node))]
    return [node]


def _defer(graph: Graph) -> None:
    producers = {node.result: node for node in graph.nodes if isinstance(node, Compute)}
    users = graph.users()
    softmaxes = {
        result: node
        for result, node in producers.items()
        if len(users.get(result, ())) == 1 and _is_softmax(node, producers)
    }
    graph.nodes = [new for node in graph.nodes for new in _deferred(node, softmaxes)]
    drop_unread(graph)


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _defer(graph)
