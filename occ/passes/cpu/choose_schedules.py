"""Decides how each kernel runs, and records that as its `occ.schedule`.

A field that an earlier pass, a user or a tuning file has set is checked, and the others are chosen
to suit it.
"""

from occ.ir.graph import Kernel
from occ.ir.program import Program
from occ.schedule.kernels import ScheduleError, schedule_graph, scheduled
from occ.schedule.tuned import Tuning, digest_of


def _follow(program: Program, tuning: Tuning) -> None:
    program.honoured.add("tuning")
    if tuning.target != program.target.spelling:
        wanted = f"it is for {tuning.target}, and not {program.target.spelling}"
        return program.notes.append(f"{tuning.path} is ignored: {wanted}")
    faults = dict.fromkeys(tuning.kernels, "the model has no such kernel")
    for scope in program.graph.scopes():
        for number, node in enumerate(scope.nodes):
            if isinstance(node, Kernel) and (digest := digest_of(node)) in tuning.kernels:
                try:
                    scope.nodes[number] = scheduled(
                        node, program.target, tuning.kernels[digest].changes
                    )
                    faults.pop(digest, None)
                except ScheduleError as error:
                    faults[digest] = error.message
    for digest, fault in faults.items():
        program.notes.append(f"{tuning.path}: '{tuning.kernels[digest].about}' is ignored: {fault}")


def run(program: Program) -> None:
    if program.tuning:
        _follow(program, program.tuning)
    schedule_graph(program.graph, program.target)
