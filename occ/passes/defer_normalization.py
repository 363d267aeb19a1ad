"""Divides by a softmax's sum after the contraction that reads it, where there are fewer elements.

sum((e / s) * v) becomes sum(e * v) / s, where s is the sum of e itself. Where the largest e is 1,
the subnormal ones are lost in both sums, so they come from a cheaper exponential that has none.
"""

from dataclasses import replace

from occ.codegen.vector_math import exp_of_nonpositive
from occ.ir.graph import Compute, Graph, Node, merged_sources
from occ.ir.index import product
from occ.ir.patterns import factors_of, varying
from occ.ir.program import Program
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Tensor, is_op, less, select
from occ.ir.semantics import F32
from occ.passes._graphs import drop_unread

Users = dict[Tensor, list[Node | None]]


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


def _subtracts_maximum(terms: Compute, total: Compute, producers: dict[Tensor, Compute]) -> bool:
    """Whether each power is taken of a value less the largest of those that `total` sums over."""
    if not is_op(exponent := terms.body.args[0], "sub"):
        return False
    value, offset = exponent.args
    largest = producers.get(offset.tensor) if isinstance(offset, Load) else None
    if not largest or largest.combiner != "max" or largest.reduction != total.reduction:
        return False
    row = Rewriter(zip(terms.axes, total.body.indices))
    return row(offset).indices == total.axes and row(value) is largest.body


def _flushed(softmax: Compute, producers: dict[Tensor, Compute], users: Users) -> Compute:
    terms, total = (producers[x.tensor] for x in softmax.body.args if isinstance(x, Load))
    is_private = len(users[terms.result]) == 2 and len(users[total.result]) == 1
    if terms.result.dtype == F32 and is_private and _subtracts_maximum(terms, total, producers):
        return replace(terms, body=exp_of_nonpositive(terms.body.args[0]))
    return terms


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
    left = {tensor for node in graph.nodes for tensor in node.results}
    gone = [node for result, node in softmaxes.items() if result not in left]
    flushed = {new.result: new for new in (_flushed(node, producers, users) for node in gone)}
    graph.nodes = [flushed.get(n.result, n) if isinstance(n, Compute) else n for n in graph.nodes]


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _defer(graph)
