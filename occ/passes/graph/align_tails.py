"""Moves a map above the reshape or transpose between it and a reduction, to become its tail."""

from collections.abc import Sequence

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.index import Dim, Var
from occ.ir.patterns import can_be_tail, extents, has_branch, varying
from occ.ir.program import Program
from occ.ir.scalar import Load
from occ.passes.graph._rewrites import reindexed
from occ.passes.graph.fold_views import fold_views


def _storage_order(node: Compute, load: Load) -> list[Var] | None:
    """The node's axes, outermost first, if in that order they read the whole operand in turn."""
    by_stride = {index.coefficient(load.offset, axis): axis for axis in varying(node.axes)}
    order: list[Var] = []
    while (axis := by_stride.pop(index.product(extents(order)), None)) is not None:
        order.insert(0, axis)
    is_whole = load.tensor.size == node.result.size and len(order) == len(varying(node.axes))
    return order if is_whole and load.offset == index.flatten(order, extents(order)) else None


def _aligned(node: Compute, load: Load, order: list[Var]) -> list[Node]:
    shape = load.tensor.shape

    def old_axes(axes: Sequence[Dim]) -> list[Dim]:
        position = dict[Dim, Dim](
            zip(order, index.unflatten(index.flatten(axes, shape), extents(order)))
        )
        return [position.get(axis, 0) for axis in node.axes]

    moved = reindexed(node, shape, old_axes)
    return [moved, Compute(node.result, moved.result[load.indices], sources=node.sources)]


def _align(graph: Graph) -> None:
    users = graph.users()
    reductions = {
        node.result: node
        for node in graph.nodes
        if isinstance(node, Compute) and node.reduction and len(users.get(node.result, ())) == 1
    }

    def replacement(node: Node) -> list[Node]:
        if not isinstance(node, Compute) or node.reduction or isinstance(node.body, Load):
            return [node]
        totals = [load for load in node.loads if load.tensor in reductions]
        if has_branch(node.body) or any(can_be_tail(reductions[x.tensor], node) for x in totals):
            return [node]
        for load in totals:
            if sum(x.tensor is load.tensor for x in totals) == 1 and (
                order := _storage_order(node, load)
            ):
                return _aligned(node, load, order)
        return [node]

    graph.nodes = [new for node in graph.nodes for new in replacement(node)]
    fold_views(graph)


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _align(graph)
