"""Plans memory and generates each kernel's loops: tiled, vectorised and parallel, or plain."""

from occ.codegen.cpu.entry import lower_program
from occ.ir.program import Program


def run(program: Program, *, vectorize: bool = True) -> None:
    lower_program(program, vectorize)
