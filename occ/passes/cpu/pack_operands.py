"""Copies a contraction's right operand into panels as wide as the register tile.

The copies are ordinary maps, so `fold-constants` turns those of weights into packed weights. A
narrow operand is several tensors, such as codes and scales, and each is packed as it is. A gather
from a packed weight, as from an embedding that is tied to the output layer, reads the same copy.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.outline import used_symbols
from occ.ir.patterns import (
    BLOCK_PRODUCT,
    PAIRED_PRODUCT,
    WINOGRAD_FILTER,
    Contraction,
    contraction_of,
    estimate,
    extents,
    has_branch,
    invariants,
    is_empty,
    is_sliding,
    memory_order,
    period_of,
    varying,
)
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Load, Scalar, Tensor, less, when
from occ.ir.state import resident_state
from occ.passes.graph._rewrites import drop_unread, reading, with_reduction, with_split_reduction
from occ.schedule import matrices, tuning
from occ.schedule.contraction import block_tile, tile_width
from occ.schedule.dots import dots_for
from occ.targets import TargetArch


@dataclass(frozen=True)
class _Panels:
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


@dataclass
class _Packer:
    target: TargetArch
    weights: Container[Tensor]
    state: Container[Tensor]
    nodes: list[Node] = field(default_factory=list)
    of_weights: dict[Load, tuple[Compute, Load]] = field(default_factory=dict)
    widths: dict[Tensor, int] = field(default_factory=dict)  # of the block products so far

    def add(self, node: Node) -> None:
        if isinstance(node, Compute) and not is_empty(node):
            if widths := [self.widths[x] for x in node.reads() if x in self.widths]:
                node = self._with_packed_scales(node, widths[0])
            elif contraction_of(node) and node.role != PAIRED_PRODUCT:
                node = self._packed(with_split_reduction(node))
        self.nodes.append(node)

    def _packed(self, node: Compute) -> Compute:
        found, loops = _contraction(node), varying(node.reduction_axes)
        is_square = not set(found.left.loads).isdisjoint(found.right.loads)
        if not loops or has_branch(found.right) or is_square:
            return node
        node = with_reduction(node, memory_order(loops, found.left))
        found, loops = _contraction(node), varying(node.reduction_axes)
        width = tile_width(self.target, node.result.dtype, found.height, found.column.extent)
        if matrices.suits_matrices(self.target, found, loops[-1].extent):
            width = matrices.WIDTH
        before, after = list(found.batch), loops
        if node.role == BLOCK_PRODUCT:
            width = self.widths[node.result] = block_tile(self.target)[1]
            before, after = [], [*before, *after]
        whole = _Panels(found.column, width, before, after, self._group(found, loops))
        layouts = {
            x: whole
            if period_of(x.offset, loops[-1]) == 1 and loops[-1] in x.leaves
            else replace(whole, group=1)
            for x in found.right.loads
            if self._repays(x, node, found)
        }
        packed = reading(node, {x: self._copied(x, node, layouts[x]) for x in layouts})
        if packed is node or index.is_nonnegative(width - found.column.extent):
            return packed
        return replace(packed, schedule={"panel": width})

    def _with_packed_scales(self, node: Compute, width: int) -> Compute:
        """The sum over a block product's blocks reads its weights a panel at a time too."""
        *outer, column = varying(node.axes)
        layout = _Panels(column, width, [], [*outer, *varying(node.reduction_axes)])
        scales = [x for x in node.loads if x.tensor in self.weights and _has_columns(x, column)]
        return reading(node, {x: self._copied(x, node, layout) for x in scales})

    def _repays(self, load: Load, user: Compute, found: Contraction) -> bool:
        is_wasteful = estimate(index.product(user.reduction)) > estimate(found.height)
        if not _has_columns(load, found.column) or (is_sliding(user, load) and is_wasteful):
            return False
        is_contiguous = index.coefficient(load.offset, found.column) == 1
        if load.tensor in self.state:
            return False
        least = (
            tuning.MIN_PACKED_REUSE_CONTIGUOUS if is_contiguous else tuning.MIN_PACKED_REUSE_STRIDED
        )
        is_whole = load.leaves.issuperset(varying(user.reduction_axes))
        return load.tensor in self.weights or (is_whole and estimate(found.height) >= least)

    def _copied(self, load: Load, user: Compute, layout: _Panels) -> Scalar:
        copy, element = layout.copy(load, user)
        self.nodes.append(copy)
        if load.tensor in self.weights and not used_symbols(copy):
            self.of_weights[load] = copy, element
        return element

    def _group(self, found: Contraction, loops: Sequence[Var]) -> int:
        """How many steps of the reduction a dot-product instruction will take at once."""
        inner, groups = loops[-1], (dot.group for dot in dots_for(self.target, found))
        group = next((n for n in groups if inner.extent % n == 0 and extents(loops) != (n,)), 1)
        is_contiguous = all(index.coefficient(x.offset, inner) == 1 for x in found.left.loads)
        return group if is_contiguous else 1


def _has_columns(load: Load, column: Var) -> bool:
    """Whether each column reads elements of its own. A copy would repeat any that they share."""
    if load.children or column not in load.leaves:
        return False
    return period_of(load.offset, column) == 1


def _contraction(node: Compute) -> Contraction:
    found = contraction_of(node)
    assert found
    return found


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


def _share(graph: Graph, copies: dict[Load, tuple[Compute, Load]]) -> None:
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


def run(program: Program) -> None:
    weights = invariants(program.graph)
    state = resident_state(program.graph, program.signature)
    copies: dict[Load, tuple[Compute, Load]] = {}
    for graph in program.graph.scopes():
        packer = _Packer(program.target, weights, state, of_weights=copies)
        for node in graph.nodes:
            packer.add(node)
        graph.nodes = packer.nodes
    _share(program.graph, copies)
