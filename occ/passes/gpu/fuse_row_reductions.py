"""Makes one kernel of maps and reductions over the same rows: softmax and the norms.

Its threads keep each row's totals in registers, and compute a map again wherever it is read.
"""

from collections.abc import Sequence

from occ.codegen.gpu.kernels import target_gpu
from occ.ir.graph import Compute, Kernel
from occ.ir.patterns import contraction_of, cost, estimate, is_sliding
from occ.ir.program import Program
from occ.passes.graph._rewrites import fuse_into_users
from occ.schedule.gpu.placement import why_on_cpu
from occ.schedule.gpu.products import size_of
from occ.schedule.gpu.rows import Rows
from occ.schedule.tuning import MAX_FUSED_STAGES
from occ.targets.gpus import GPU

_MAX_COST = 160  # of all that is computed for an element
_MAX_LONE_ROW = 1 << 14  # elements, where the rows are too few to fill the GPU


def _is_row_kernel(stages: Sequence[Compute], gpu: GPU) -> bool:
    if len(stages) > MAX_FUSED_STAGES or why_on_cpu(Kernel("", tuple(stages)), gpu):
        return False
    if any(contraction_of(x) or any(is_sliding(x, load) for load in x.loads) for x in stages):
        return False
    if not (rows := Rows.of_stages(stages)) or not rows.reads_along_rows:
        return False
    length = max(
        estimate(size_of(axes)) for axes in (rows.inner, *(x.axes for x in rows.reductions))
    )
    return sum(map(cost, (rows.value, *(x.term for x in rows.reductions)))) <= _MAX_COST and (
        length <= _MAX_LONE_ROW or estimate(size_of(rows.axes)) >= gpu.cores
    )


def run(program: Program) -> None:
    gpu = target_gpu(program)
    for graph in program.graph.scopes():
        fuse_into_users(graph, lambda stages: _is_row_kernel(stages, gpu))
