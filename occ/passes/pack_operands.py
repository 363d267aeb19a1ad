"""Copies operands into the order in which kernels read them.

A contraction's right operand goes into panels as wide as the register tile. Other operands are
transposed where their vectorised or innermost axis is not contiguous. The copies are ordinary
maps, so `fold-constants` turns those of weights into packed weights.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from occ.codegen.blocking import tile_width
from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.patterns import (
    Contraction,
    contraction_of,
    divided_loop,
    estimate,
    extents,
    has_branch,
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


class _Packer:
    def __init__(self, target: TargetArch, weights: Container[Tensor]) -> None:
        self.target, self.weights = target, weights
        self.nodes: list[Node] = []

    def add(self, node: Node) -> None:
        if isinstance(node, Compute) and (axes := varying(node.axes)):
            if contraction_of(node):
                node = self._contraction(node)
            elif node.reduction and any(is_sliding(node, load) for load in node.loads):
                node = _replacing(node, node.body, lambda x: self._innermost(x, axes[-1], node))
            elif not node.reduction and any(t not in self.weights for t in node.reads()):
                constant = [load for load in node.loads if load.tensor in self.weights]
                node = _replacing(
                    node,
                    node.body,
                    lambda x: self._innermost(x, axes[-1], node) if x in constant else x,
                )
        self.nodes.append(node)

    def _contraction(self, node: Compute) -> Compute:
        node = _with_split_reduction(node)
        found = contraction_of(node)
        assert found
        depth = max(
            varying(node.reduction_axes), key=lambda axis: estimate(axis.extent), default=None
        )
        if depth is None:
            return node
        if (
            min(estimate(depth.extent), estimate(found.column.extent)) >= _MIN_CHANNELS
            and found.rows
        ):
            node = _replacing(
                node,
                found.left,
                lambda x: (
                    x if _runs_along(x, node.reduction_axes) else self._innermost(x, depth, node)
                ),
            )
            found = contraction_of(node)
            assert found
        node = _with_reduction(node, memory_order(varying(node.reduction_axes), found.left))
        found = contraction_of(node)
        assert found
        if has_branch(found.right):
            return node
        return _replacing(node, found.right, lambda load: self._panels(load, node, found))

    def _innermost(self, load: Load, axis: Var, user: Compute) -> Scalar:
        """The same element, in a copy that has contiguous the dimension which `axis` steps along."""
        dims = [dim for dim, x in enumerate(load.indices) if axis in index.leaves(x)]
        if len(dims) != 1 or index.coefficient(load.indices[dims[0]], axis) != 1:
            return load
        if (
            index.coefficient(load.offset, axis) == 1
            or (has_branch(user.body)
            and load.tensor not in self.weights)
        ):
            return load
        order = sorted(range(load.tensor.rank), key=lambda dim: dim in dims)
        copy, _ = transposed(replace(copy_of(load.tensor), sources=user.sources), order)
        self.nodes.append(copy)
        return copy.result[[load.indices[dim] for dim in order]]

    def _panels(self, load: Load, user: Compute, found: Contraction) -> Scalar:
        column, depth = found.column, varying(user.reduction_axes)
        if column not in load.leaves or load.leaves.isdisjoint(depth) or is_sliding(user, load):
            return load
        if load.tensor not in self.weights:
            is_contiguous = index.coefficient(load.offset, column) == 1
            if estimate(found.height) < (
                _MIN_REUSE_CONTIGUOUS if is_contiguous else _MIN_REUSE_STRIDED
            ):
                return load
        width = tile_width(self.target, user.result.dtype, found.height, column.extent)
        batch = [axis for axis in found.batch if axis in load.leaves]
        shape = (*extents(batch), index.ceildiv(column.extent, width), *extents(depth), width)
        *outer, lane = axes = loop_vars(shape)
        position = axes[len(batch)] * width + lane
        outer[len(batch)] = position
        element = substitute(load, [*batch, column, *depth], outer)
        copy = Compute(
            Tensor(load.dtype, shape),
            when(less(position, column.extent), element, 0),
            sources=user.sources,
        )
        self.nodes.append(copy)
        return copy.result[(*batch, column // width, *depth, column % width)]


def _runs_along(load: Load, axes: Sequence[Dim]) -> bool:
    """Whether a long enough stretch of the reduction reads neighbouring elements."""
    return any(
        index.coefficient(load.offset, axis) == 1 and estimate(axis.extent) >= _MIN_CHANNELS // 2
        for axis in varying(axes)
    )


def _replacing(node: Compute, part: Scalar, change: Callable[[Load], Scalar]) -> Compute:
    """The node with `change` applied to the plain loads of one part of its payload."""
    changes = {load: change(load) for load in part.loads if not load.children}
    if all(new is old for old, new in changes.items()):
        return node
    if part is node.body:
        return node.rewritten(Rewriter(on_load=lambda load: changes.get(load, load)))
    new = Rewriter(on_load=lambda load: changes.get(load, load))(part)
    first, second = node.body.args
    return replace(node, body=new * second if part is first else first * new)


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


def _pack(graph: Graph, packer: _Packer) -> None:
    for node in graph.nodes:
        packer.add(node)
    graph.nodes = packer.nodes


def run(program: Program) -> None:
    weights = constants(program.graph)
    for graph in program.graph.scopes():
        _pack(graph, _Packer(program.target, weights))
