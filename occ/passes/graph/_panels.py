"""Copies of a product's operand in the order that its kernel reads it."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.patterns import (
    WINOGRAD_FILTER,
    extents,
    period_of,
)
from occ.ir.rewrite import substitute
from occ.ir.scalar import Load, Scalar, Tensor, less, when
from occ.passes.graph._rewrites import drop_unread, reading

Copies = dict[Load, tuple[Compute, Load]]  # for a read of a weight: its copy, and that element


@dataclass(frozen=True)
class Panels:
    """The layout [before, panel, after, column, group], where a group is of the last loop."""

    column: Var
    width: int
    before: Sequence[Var]
    after: Sequence[Var]
    group: int = 1

    def copy(self, load: Load, user: Compute) -> tuple[Compute, Load]:
        """The copy, and the same element of it. A scale is not repeated along its block."""
        column, width, group = self.column, self.width, self.group
        before, after = (
            [x for x in loops if x in load.leaves] for loops in (self.before, self.after)
        )
        periods = [period_of(load.offset, loop) for loop in after]
        periods[-1:] = [period * group for period in periods[-1:]]
        counts = map(index.ceildiv, extents(after), periods)
        shape = (*extents(before), index.ceildiv(column.extent, width), *counts, width, group)
        *axes, lane, member = loop_vars(shape)
        position = axes[len(before)] * width + lane
        steps = [axis * period for axis, period in zip(axes[len(before) + 1 :], periods)]
        steps[-1:] = [step + member for step in steps[-1:]]
        element = substitute(
            load, [*before, column, *after], [*axes[: len(before)], position, *steps]
        )
        body = when(less(position, column.extent), element, 0)
        copy = Compute(Tensor(load.dtype, shape), body, sources=user.sources, role="pack")
        places = [loop // period for loop, period in zip(after, periods)]
        member = after[-1] % group if after else 0
        return copy, copy.result[(*before, column // width, *places, column % width, member)]


def has_columns(load: Load, column: Var) -> bool:
    """Whether each column reads elements of its own. A copy would repeat any that they share."""
    if load.children or column not in load.leaves:
        return False
    return period_of(load.offset, column) == 1


def _loops_at(load: Load, offset: Dim) -> dict[Dim, Dim] | None:
    """The steps at which `load` reads that offset, if its loops read each element exactly once."""
    by_stride = {index.coefficient(load.offset, x): x for x in load.leaves if isinstance(x, Var)}
    order: list[Var] = []
    while (loop := by_stride.pop(index.product(extents(order)), None)) is not None:
        order.insert(0, loop)
    shape = extents(order)
    if index.product(shape) != load.tensor.size or load.offset != index.flatten(order, shape):
        return None
    return dict(zip(order, index.unflatten(offset, shape)))


def share_copies(graph: Graph, copies: Copies) -> None:
    """Moves the copies of the graph's weights up beside them, for other users to read."""
    own = {result for node in graph.nodes for result in node.results}
    packed = {load.tensor: load for load in copies if load.tensor in own and _loops_at(load, 0)}

    def shared(load: Load) -> Scalar:
        steps = _loops_at(first := packed[load.tensor], load.offset) or {}
        return substitute(copies[first][1], [*steps], [*steps.values()])

    moved: dict[Tensor, list[Node]] = {}
    for load, (copy, _) in copies.items():
        if load.tensor in own:
            moved.setdefault(load.tensor, []).append(copy)
    gone = {copy for nodes in moved.values() for copy in nodes}
    for scope in graph.scopes():
        scope.nodes = [node for node in scope.nodes if node not in gone]
        for number, node in enumerate(scope.nodes):
            if isinstance(node, Compute):
                is_once = node.role == WINOGRAD_FILTER
                loads = [x for x in node.loads if x.tensor in packed and (x.children or is_once)]
                scope.nodes[number] = reading(node, {load: shared(load) for load in loads})
    graph.nodes = [
        new
        for node in graph.nodes
        for new in (node, *(x for t in node.results for x in moved.get(t, ())))
    ]
    drop_unread(graph)
