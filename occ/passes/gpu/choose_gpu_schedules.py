"""Decides where and how each kernel runs, and records that as its `occ.schedule`.

A field that a user has set is checked, and the others are chosen to suit the GPU.
"""

from occ.codegen.gpu.kernels import target_gpu
from occ.ir.program import Program
from occ.schedule.gpu.kernels import schedule_graph


def run(program: Program) -> None:
    target_gpu(program)
    schedule_graph(program.graph, program.target)
