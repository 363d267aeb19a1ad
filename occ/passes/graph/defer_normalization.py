"""Divides by a softmax's sum after the contraction that reads it, where there are fewer elements.

sum((e / s) * v) becomes sum(e * (v * r)) / (s * r), where s is the sum of e itself. The largest e
is 1, and r is a power of two no larger than 1 over the number of terms, so the new sum cannot
overflow where the old did not. The subnormal e are lost in both sums, so they come from a cheaper
exponential that has none. Values in float16 are too small to need r, and others that lie in the
state are not worth copying for it.
"""

from dataclasses import replace

from occ.abi.element_types import FLOAT16
from occ.ir.conversions import Conversion
from occ.ir.elementary.exponentials import exp_of_nonpositive
from occ.ir.elementary.powers import headroom
from occ.ir.graph import Compute, Graph, Node, merged_sources
from occ.ir.index import loop_vars, product
from occ.ir.patterns import estimate, extents, factors_of, memory_order, varying
from occ.ir.program import Program
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Load, Scalar, Tensor, cast, is_op, less, select
from occ.ir.semantics import F32
from occ.ir.state import resident_state
from occ.passes.graph._rewrites import drop_unread
from occ.schedule import tuning

Users = dict[Tensor, list[Node | None]]


def _is_softmax(node: Compute, producers: dict[Tensor, Compute]) -> bool:
    if node.reduction or not is_op(node.body, "div"):
        return False
    terms, total = (
        producers.get(x.tensor) if isinstance(x, Load) else None for x in node.body.args
    )
    if not (terms and total and is_op(terms.body, "exp") and total.combiner == "add"):
        return False
    if not isinstance(total.body, Load) or total.body.tensor is not terms.result:
        return False
    return _subtracts_maximum(terms, total, producers)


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
    if terms.result.dtype == F32 and is_private:
        return replace(terms, body=exp_of_nonpositive(terms.body.args[0]))
    return terms


def _scaled(values: Scalar, scale: Scalar, user: Compute) -> tuple[Compute, Load]:
    """A copy of what the contraction reads, which later joins the tail or the copy next to it."""
    loops = memory_order(
        [x for x in varying([*user.axes, *user.reduction_axes]) if x in values.leaves], values
    )
    copy = Tensor(values.dtype, extents(loops))
    body = substitute(values * scale, loops, loop_vars(copy.shape))
    return Compute(copy, body, sources=user.sources), copy[loops]


def _deferred(node: Node, softmaxes: dict[Tensor, Compute], state: set[Tensor]) -> list[Node]:
    if not isinstance(node, Compute) or 0 in node.reduction:
        return [node]
    factors, count = factors_of(node.body, node.combiner), product(node.reduction)
    for weights, values in zip(factors, factors[::-1]):
        if not isinstance(weights, Load) or weights.tensor not in softmaxes:
            continue
        softmax = softmaxes[weights.tensor]
        term, total = softmax.at(weights.indices).args
        reuse = product(extents([axis for axis in node.axes if axis not in values.leaves]))
        if (
            not total.leaves.isdisjoint(varying(node.reduction_axes))
            or estimate(reuse) < tuning.MIN_NORMALIZED_REUSE
        ):
            continue
        copies, scale, scaled = list[Node](), cast(1, values.dtype), values
        if not (isinstance(values, Conversion) and values.type is FLOAT16):
            if any(load.tensor in state for load in values.loads):
                continue
            scale = headroom(count, values.dtype)
            copy, scaled = _scaled(values, scale, node)
            copies.append(copy)
        sums = replace(node, result=replace(node.result), body=term * scaled)
        # A sum of nothing is 0, not 0 / 0.
        quotient = select(less(0, count), sums.result[node.axes] / (total * scale), 0)
        return [
            *copies,
            sums,
            Compute(node.result, quotient, sources=merged_sources(softmax, node)),
        ]
    return [node]


def _defer(graph: Graph, state: set[Tensor]) -> None:
    producers = {node.result: node for node in graph.nodes if isinstance(node, Compute)}
    users = graph.users()
    softmaxes = {
        result: node
        for result, node in producers.items()
        if len(users.get(result, ())) == 1 and _is_softmax(node, producers)
    }
    graph.nodes = [new for node in graph.nodes for new in _deferred(node, softmaxes, state)]
    drop_unread(graph)
    left = {tensor for node in graph.nodes for tensor in node.results}
    gone = [node for result, node in softmaxes.items() if result not in left]
    flushed = {new.result: new for new in (_flushed(node, producers, users) for node in gone)}
    graph.nodes = [flushed.get(n.result, n) if isinstance(n, Compute) else n for n in graph.nodes]


def run(program: Program) -> None:
    state = resident_state(program.graph, program.signature)
    for graph in program.graph.scopes():
        _defer(graph, state)
