"""Decides how each kernel runs, and records that as its `occ.schedule`.

A field that an earlier pass or a user has set is checked, and the others are chosen to suit it.
"""

from occ.ir.program import Program
from occ.schedule.kernels import schedule_graph


def run(program: Program) -> None:
    schedule_graph(program.graph, program.target)
