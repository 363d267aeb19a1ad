"""Makes one kernel of maps and reductions over the same rows, so that a row is read once.

This covers softmax and the norms however they are spelt. Contractions of two computed operands
join too, which makes attention one kernel whose scores never leave the cache.
"""

from collections.abc import Container, Sequence

from occ.ir import index
from occ.ir.graph import Compute
from occ.ir.patterns import (
    contraction_of,
    estimate,
    extents,
    invariants,
    is_sliding,
    shared_axes,
    varying,
)
from occ.ir.program import Program
from occ.ir.scalar import Tensor
from occ.passes.graph._rewrites import fuse_into_users
from occ.schedule import tuning
from occ.targets import TargetArch


def _suits(
    stage: Compute,
    shared: Sequence[int],
    own: set[Tensor],
    weights: Container[Tensor],
    target: TargetArch,
) -> bool:
    """Whether a stage runs as well on one row, or one block of rows, as it does whole."""
    inner = [axis for axis in varying(stage.axes) if axis.position not in shared]
    row_bytes = estimate(index.product(extents(inner))) * stage.result.dtype.itemsize
    if row_bytes > target.l2_bytes // 4 or (inner and inner[-1] is not varying(stage.axes)[-1]):
        return False
    if found := contraction_of(stage):
        # Each block of rows reads the whole right operand, which must therefore stay near.
        size = index.product([found.column.extent, *stage.reduction]) * stage.result.dtype.itemsize
        return (
            bool(inner)
            and stage.axes[shared[-1]] in found.rows
            and estimate(size) <= 2 * target.l2_bytes
            and not any(x.tensor in own or x.tensor in weights for x in found.right.loads)
        )
    rows = [stage.axes[position] for position in shared]
    if any(is_sliding(stage, load, rows) for load in stage.loads):
        return False  # neighbouring rows share their reads
    if inner or not stage.reduction:
        return True
    steps = varying(stage.reduction_axes)
    if 2 * estimate(index.product(stage.reduction)) < target.lanes(stage.result.dtype):
        return False  # the lanes are better off across such short rows
    return any(index.coefficient(x.offset, axis) == 1 for x in stage.loads for axis in steps)


def _is_row_kernel(
    stages: Sequence[Compute], weights: Container[Tensor], target: TargetArch
) -> bool:
    if len(stages) > tuning.MAX_FUSED_STAGES or not any(stage.reduction for stage in stages):
        return False
    shared, own = shared_axes(stages), {stage.result for stage in stages}
    rows = index.product([stages[-1].result.shape[axis] for axis in shared[-1]])
    has_long_rows = any(len(axes) < len(varying(s.axes)) for s, axes in zip(stages, shared))
    return (
        estimate(rows) >= tuning.MIN_FUSED_ROWS
        and has_long_rows
        and all(_suits(s, axes, own, weights, target) for s, axes in zip(stages, shared))
    )


def run(program: Program) -> None:
    weights = invariants(program.graph)
    for graph in program.graph.scopes():
        fuse_into_users(graph, lambda stages: _is_row_kernel(stages, weights, program.target))
