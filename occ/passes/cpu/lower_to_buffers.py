"""Plans memory and generates each kernel's loops: tiled, vectorised and parallel, or plain."""

from functools import partial

from occ.codegen.cpu.entry import Entry, lower_program
from occ.ir.program import Program
from occ.schedule.kernels import schedule_graph


def run(program: Program, *, vectorize: bool = True) -> None:
    if vectorize:
        # The schedules may have been edited, and a pipeline need not have `choose-schedules`.
        schedule_graph(program.graph, program.target)
    lower_program(program, partial(Entry, vectorize=vectorize))
