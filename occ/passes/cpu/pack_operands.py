"""Copies a contraction's right operand into panels as wide as the register tile.

The copies are ordinary maps, so `fold-constants` turns those of weights into packed weights.
"""

from collections.abc import Container
from dataclasses import dataclass, field, replace

from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.index import Var, loop_vars
from occ.ir.patterns import (
    Contraction,
    contraction_of,
    estimate,
    extents,
    has_branch,
    invariants,
    is_empty,
    is_sliding,
    memory_order,
    varying,
)
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Load, Scalar, Tensor, less, when
from occ.passes.graph._rewrites import reading, with_reduction, with_split_reduction
from occ.schedule import tuning
from occ.schedule.contraction import tile_width
from occ.schedule.dots import dot_for
from occ.targets import TargetArch


@dataclass
class _Packer:
    target: TargetArch
    weights: Container[Tensor]
    nodes: list[Node] = field(default_factory=list)

    def add(self, node: Node) -> None:
        if isinstance(node, Compute) and contraction_of(node) and not is_empty(node):
            node = self._packed(with_split_reduction(node))
        self.nodes.append(node)

    def _packed(self, node: Compute) -> Compute:
        found, loops = _contraction(node), varying(node.reduction_axes)
        is_square = not set(found.left.loads).isdisjoint(found.right.loads)
        if not loops or has_branch(found.right) or is_square:
            return node
        node = with_reduction(node, memory_order(loops, found.left))
        found = _contraction(node)
        width = tile_width(self.target, node.result.dtype, found.height, found.column.extent)
        packed = reading(node, {x: self._panels(x, node, found, width) for x in found.right.loads})
        if packed is node or index.is_nonnegative(width - found.column.extent):
            return packed
        return replace(packed, schedule={"panel": width})

    def _panels(self, load: Load, user: Compute, found: Contraction, width: int) -> Scalar:
        """The same element of a copy laid out as [batch, panel, reduction, column, group]."""
        column, (*outer, inner) = found.column, varying(user.reduction_axes)
        if column not in load.leaves or not load.leaves.issuperset((*outer, inner)):
            return load
        is_wasteful = estimate(index.product(user.reduction)) > estimate(found.height)
        if load.children or (is_sliding(user, load) and is_wasteful):
            return load
        is_contiguous = index.coefficient(load.offset, column) == 1
        least = (
            tuning.MIN_PACKED_REUSE_CONTIGUOUS if is_contiguous else tuning.MIN_PACKED_REUSE_STRIDED
        )
        if load.tensor not in self.weights and estimate(found.height) < least:
            return load

        group, batch = self._group(found, inner), [a for a in found.batch if a in load.leaves]
        panels = index.ceildiv(column.extent, width)
        shape = (*extents(batch), panels, *extents(outer), inner.extent // group, width, group)
        *leading, step, lane, member = loop_vars(shape)
        position = leading[len(batch)] = leading[len(batch)] * width + lane
        element = substitute(
            load, [*batch, column, *outer, inner], [*leading, step * group + member]
        )
        body = when(less(position, column.extent), element, 0)
        copy = Compute(Tensor(load.dtype, shape), body, sources=user.sources, role="pack")
        self.nodes.append(copy)
        return copy.result[
            (*batch, column // width, *outer, inner // group, column % width, inner % group)
        ]

    def _group(self, found: Contraction, inner: Var) -> int:
        """How many steps of the reduction a dot-product instruction will take at once."""
        dot = dot_for(self.target, found)
        if dot is None or inner.extent % dot.group != 0 or inner.extent == dot.group:
            return 1
        is_contiguous = all(index.coefficient(x.offset, inner) == 1 for x in found.left.loads)
        return dot.group if is_contiguous else 1


def _contraction(node: Compute) -> Contraction:
    found = contraction_of(node)
    assert found
    return found


def run(program: Program) -> None:
    weights = invariants(program.graph)
    for graph in program.graph.scopes():
        packer = _Packer(program.target, weights)
        for node in graph.nodes:
            packer.add(node)
        graph.nodes = packer.nodes
