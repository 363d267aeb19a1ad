"""Copies a contraction's right operand into panels as wide as the register tile.

The copies are ordinary maps, so `fold-constants` turns those of weights into packed weights. A
narrow operand is several tensors, such as codes and scales, and each is packed as it is. A gather
from a packed weight, as from an embedding that is tied to the output layer, reads the same copy.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.index import Var
from occ.ir.outline import used_symbols
from occ.ir.patterns import (
    BLOCK_PRODUCT,
    PAIRED_PRODUCT,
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
from occ.ir.scalar import Load, Scalar, Tensor
from occ.ir.state import resident_state
from occ.passes.graph._panels import Copies, Panels, has_columns, share_copies
from occ.passes.graph._rewrites import reading, with_reduction, with_split_reduction
from occ.schedule import matrices, tuning
from occ.schedule.contraction import block_tile, tile_width
from occ.schedule.dots import dots_for
from occ.targets import TargetArch


@dataclass
class _Packer:
    target: TargetArch
    weights: Container[Tensor]
    state: Container[Tensor]
    nodes: list[Node] = field(default_factory=list)
    of_weights: Copies = field(default_factory=dict)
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
        whole = Panels(found.column, width, before, after, self._group(found, loops))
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
        layout = Panels(column, width, [], [*outer, *varying(node.reduction_axes)])
        scales = [x for x in node.loads if x.tensor in self.weights and has_columns(x, column)]
        return reading(node, {x: self._copied(x, node, layout) for x in scales})

    def _repays(self, load: Load, user: Compute, found: Contraction) -> bool:
        is_wasteful = estimate(index.product(user.reduction)) > estimate(found.height)
        if not has_columns(load, found.column) or (is_sliding(user, load) and is_wasteful):
            return False
        is_contiguous = index.coefficient(load.offset, found.column) == 1
        if load.tensor in self.state:
            return False
        least = (
            tuning.MIN_PACKED_REUSE_CONTIGUOUS if is_contiguous else tuning.MIN_PACKED_REUSE_STRIDED
        )
        is_whole = load.leaves.issuperset(varying(user.reduction_axes))
        return load.tensor in self.weights or (is_whole and estimate(found.height) >= least)

    def _copied(self, load: Load, user: Compute, layout: Panels) -> Scalar:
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


def _contraction(node: Compute) -> Contraction:
    found = contraction_of(node)
    assert found
    return found


def run(program: Program) -> None:
    weights = invariants(program.graph)
    state = resident_state(program.graph, program.signature)
    copies: Copies = {}
    for graph in program.graph.scopes():
        packer = _Packer(program.target, weights, state, of_weights=copies)
        for node in graph.nodes:
            packer.add(node)
        graph.nodes = packer.nodes
    share_copies(program.graph, copies)
