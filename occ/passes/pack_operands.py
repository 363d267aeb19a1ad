"""Copies operands into the order in which kernels read them.

A contraction's right operand goes into panels as wide as the register tile. Other operands are
transposed where their vectorised or innermost axis is not contiguous. The copies are ordinary
maps, so `fold-constants` turns those of weights into packed weights.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from occ.codegen.blocking import tile_width
from occ.codegen.dot import dot_for
from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.index import Var, loop_vars
from occ.ir.patterns import (
    Contraction,
    contraction_of,
    divided_loop,
    estimate,
    extents,
    has_branch,
    is_empty,
    is_sliding,
    memory_order,
    varying,
)
from occ.ir.program import Program
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Load, Scalar, Tensor, less, when
from occ.passes._graphs import constants, copy_of, transposed
from occ.targets import TargetArch

# How often each element of a computed operand must be read for a copy of it to pay.
_MIN_REUSE_CONTIGUOUS = 24
_MIN_REUSE_STRIDED = 3
_MIN_CHANNELS = 16


@dataclass
class _Packer:
    target: TargetArch
    weights: Container[Tensor]
    nodes: list[Node] = field(default_factory=list)

    def add(self, node: Node) -> None:
        if isinstance(node, Compute) and varying(node.axes) and not is_empty(node):
            node = self._contraction(node) if contraction_of(node) else self._along_lanes(node)
        self.nodes.append(node)

    def _along_lanes(self, node: Compute) -> Compute:
        """Weights are worth transposing for any user, and computed operands for a window."""
        if all(tensor in self.weights for tensor in node.reads()):
            return node
        is_window = any(is_sliding(node, load) for load in node.loads)
        if node.reduction and not is_window:
            return node
        loads = [
            x
            for x in node.loads
            if x.tensor in self.weights or (is_window and not has_branch(node.body))
        ]
        return _reading(node, {x: self._innermost(x, varying(node.axes)[-1], node) for x in loads})

    def _contraction(self, node: Compute) -> Compute:
        node = _with_split_reduction(node)
        found, loops = _contraction(node), varying(node.reduction_axes)
        if (
            not loops
            or has_branch(found.right)
            or not set(found.left.loads).isdisjoint(found.right.loads)
        ):
            return node
        depth = max(loops, key=lambda axis: estimate(axis.extent))
        is_large = min(estimate(depth.extent), estimate(found.column.extent)) >= _MIN_CHANNELS
        if is_large and found.rows and not has_branch(found.left):
            strided = [load for load in found.left.loads if not _runs_along(load, loops)]
            node = _reading(node, {load: self._innermost(load, depth, node) for load in strided})
        node = _with_reduction(node, memory_order(loops, _contraction(node).left))
        found = _contraction(node)
        return _reading(node, {x: self._panels(x, node, found) for x in found.right.loads})

    def _innermost(self, load: Load, axis: Var, user: Compute) -> Scalar:
        """The same element of a copy in which the dimension that `axis` steps along comes last."""
        dims = [dim for dim, x in enumerate(load.indices) if axis in index.leaves(x)]
        if len(dims) != 1 or index.coefficient(load.indices[dims[0]], axis) != 1:
            return load
        if load.children or index.coefficient(load.offset, axis) == 1:
            return load
        order = sorted(range(load.tensor.rank), key=lambda dim: dim in dims)
        copy, _ = transposed(replace(copy_of(load.tensor), sources=user.sources), order)
        self.nodes.append(copy)
        return copy.result[[load.indices[dim] for dim in order]]

    def _panels(self, load: Load, user: Compute, found: Contraction) -> Scalar:
        """The same element of a copy laid out as [batch, panel, reduction, column, group]."""
        column, (*outer, inner) = found.column, varying(user.reduction_axes)
        if column not in load.leaves or not load.leaves.issuperset((*outer, inner)):
            return load
        if load.children or is_sliding(user, load):
            return load
        is_contiguous = index.coefficient(load.offset, column) == 1
        least = _MIN_REUSE_CONTIGUOUS if is_contiguous else _MIN_REUSE_STRIDED
        if load.tensor not in self.weights and estimate(found.height) < least:
            return load

        width = tile_width(self.target, user.result.dtype, found.height, column.extent)
        group, batch = self._group(found, inner), [a for a in found.batch if a in load.leaves]
        panels = index.ceildiv(column.extent, width)
        shape = (*extents(batch), panels, *extents(outer), inner.extent // group, width, group)
        *leading, step, lane, member = loop_vars(shape)
        position = leading[len(batch)] = leading[len(batch)] * width + lane
        element = substitute(
            load, [*batch, column, *outer, inner], [*leading, step * group + member]
        )
        body = when(less(position, column.extent), element, 0)
        self.nodes.append(copy := Compute(Tensor(load.dtype, shape), body, sources=user.sources))
        return copy.result[
            (*batch, column // width, *outer, inner // group, column % width, inner % group)
        ]

    def _group(self, found: Contraction, inner: Var) -> int:
        """How many steps of the reduction a dot-product instruction will take at once."""
        dot = dot_for(self.target, found.left, found.right)
        if dot is None or inner.extent % dot.group != 0 or inner.extent == dot.group:
            return 1
        is_contiguous = all(index.coefficient(x.offset, inner) == 1 for x in found.left.loads)
        return dot.group if is_contiguous else 1


def _contraction(node: Compute) -> Contraction:
    found = contraction_of(node)
    assert found
    return found


def _runs_along(load: Load, loops: Sequence[Var]) -> bool:
    """Whether a long enough stretch of the reduction reads neighbouring elements."""
    return any(
        index.coefficient(load.offset, loop) == 1 and estimate(loop.extent) >= _MIN_CHANNELS // 2
        for loop in loops
    )


def _reading(node: Compute, loads: Mapping[Load, Scalar]) -> Compute:
    return node.rewritten(Rewriter(on_load=lambda load: loads.get(load, load))) if loads else node


def _with_reduction(node: Compute, order: Sequence[Var]) -> Compute:
    axes = loop_vars(extents(order), node.result.rank)
    return replace(node, body=substitute(node.body, order, axes), reduction=extents(order))


def _with_split_reduction(node: Compute) -> Compute:
    """Splits a reduction loop that was flattened from axes which are no longer adjacent."""
    loops = varying(node.reduction_axes)
    if not (found := divided_loop(loops, [load.offset for load in node.loads])):
        return node
    loop, factor = found
    first = node.result.rank + len(node.reduction)
    outer, inner = loop_vars([loop.extent // factor, factor], first)
    node = replace(node, body=substitute(node.body, [loop], [outer * factor + inner]))
    others = [axis for axis in loops if axis is not loop]
    return _with_split_reduction(_with_reduction(node, [*others, *varying([outer, inner])]))


def run(program: Program) -> None:
    weights = constants(program.graph)
    for graph in program.graph.scopes():
        packer = _Packer(program.target, weights)
        for node in graph.nodes:
            packer.add(node)
        graph.nodes = packer.nodes
