"""Copies operands whose layout does not suit the kernel that reads them.

A contraction wants its left operand contiguous along the reduction, and other kernels want theirs
contiguous along the result. The copies are ordinary maps, which are folded or fused later.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from occ.ir import index
from occ.ir.graph import Compute, Node, copy_of
from occ.ir.index import Var, loop_vars
from occ.ir.patterns import (
    PAIRED_PRODUCT,
    contraction_of,
    estimate,
    extents,
    has_branch,
    invariants,
    is_empty,
    is_sliding,
    padding_of,
    sampled_channel,
    varying,
)
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Load, Scalar, Tensor, when
from occ.passes.graph._rewrites import (
    drop_unread,
    reading,
    transposed,
    with_split_reduction,
)
from occ.schedule import tuning


@dataclass
class _Transposer:
    weights: Container[Tensor]
    nodes: list[Node] = field(default_factory=list)
    paddings: dict[Tensor, Compute] = field(default_factory=dict)

    def add(self, node: Node) -> None:
        if isinstance(node, Compute) and varying(node.axes) and not is_empty(node):
            node = self._contraction(node) if contraction_of(node) else self._along_lanes(node)
            if not node.reduction and padding_of(node.body):
                self.paddings[node.result] = node
        self.nodes.append(node)

    def _contraction(self, node: Compute) -> Compute:
        node = with_split_reduction(node)
        found, loops = contraction_of(node), varying(node.reduction_axes)
        if (
            not (found and found.rows and loops)
            or has_branch(node.body)
            or node.role == PAIRED_PRODUCT
        ):
            return node
        depth = max(loops, key=lambda axis: estimate(axis.extent))
        if min(estimate(depth.extent), estimate(found.column.extent)) < tuning.MIN_CHANNELS:
            return node
        loads = [x for x in found.left.loads if x not in found.right.loads]
        strided = [load for load in loads if not _runs_along(load, loops)]
        return reading(node, {load: self._innermost(load, depth, node) for load in strided})

    def _along_lanes(self, node: Compute) -> Compute:
        """Weights are worth transposing for any user, and computed operands for a window."""
        if all(tensor in self.weights for tensor in node.reads()):
            return node
        lanes = varying(node.axes)[-1]
        if not has_branch(node.body):
            node = reading(node, {load: self._spread(load, lanes, node) for load in node.loads})
        sampled = [x for x in node.loads if sampled_channel(node, x) is lanes]
        node = reading(node, {x: self._copied(x, _ending_in(x, lanes), node) for x in sampled})
        is_window = any(is_sliding(node, load) for load in node.loads)
        if node.reduction and not is_window:
            return node
        loads = [
            x
            for x in node.loads
            if x.tensor in self.weights or (is_window and not has_branch(node.body))
        ]
        return reading(node, {load: self._innermost(load, lanes, node) for load in loads})

    def _innermost(self, load: Load, axis: Var, user: Compute) -> Scalar:
        """The same element of a copy in which the dimension that `axis` steps along comes last."""
        dims = [dim for dim, x in enumerate(load.indices) if axis in index.leaves(x)]
        if len(dims) != 1 or index.coefficient(load.indices[dims[0]], axis) != 1:
            return load
        if load.children or index.coefficient(load.offset, axis) == 1:
            return load
        return self._copied(load, _ending_in(load, axis), user)

    def _copied(self, load: Load, order: list[int], user: Compute) -> Load:
        """A padding is made anew from a copy of its source, so that it can still be folded away."""
        copy = copy_of(load.tensor)
        if (padded := self.paddings.get(load.tensor)) and (parts := padding_of(padded.body)):
            inside, read, fill = parts
            if read.tensor.rank == load.tensor.rank and not read.children:
                copy = replace(copy, body=when(inside, self._copied(read, order, user), fill))
        copy, _ = transposed(replace(copy, sources=user.sources), order)
        self.nodes.append(copy)
        return copy.result[[load.indices[dim] for dim in order]]

    def _spread(self, load: Load, axis: Var, user: Compute) -> Scalar:
        """Repeats each element of a small operand that lanes share, such as a group's mean."""
        if load.children or index.coefficient(load.offset, axis) is not None:
            return load
        loops = varying([*user.reduction_axes, *user.axes])
        own = [loop for loop in loops if loop in load.leaves]
        reuse = index.product(extents([loop for loop in loops if loop not in own]))
        if estimate(reuse) < tuning.MIN_SPREAD_REUSE:
            return load
        spread = Tensor(load.dtype, extents(own))
        body = substitute(load, own, loop_vars(spread.shape))
        self.nodes.append(Compute(spread, body, sources=user.sources))
        return spread[own]


def _ending_in(load: Load, axis: Var) -> list[int]:
    return sorted(range(load.tensor.rank), key=lambda dim: axis in index.leaves(load.indices[dim]))


def _runs_along(load: Load, loops: Sequence[Var]) -> bool:
    """Whether a long enough stretch of the reduction reads neighbouring elements."""
    return any(
        index.coefficient(load.offset, loop) == 1
        and estimate(loop.extent) >= tuning.MIN_CHANNELS // 2
        for loop in loops
    )


def run(program: Program) -> None:
    weights = invariants(program.graph)
    for graph in program.graph.scopes():
        transposer = _Transposer(weights)
        for node in graph.nodes:
            transposer.add(node)
        graph.nodes = transposer.nodes
        drop_unread(graph)
