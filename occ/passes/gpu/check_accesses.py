"""Makes an access outside a buffer, or a division by zero, a failed assertion."""

from occ.codegen.common.foreign_guards import add_guards
from occ.codegen.gpu.building import run_passes
from occ.ir.mlir import ir
from occ.ir.program import Program


def run(program: Program) -> None:
    run_passes(program.module, "generate-runtime-verification{verbose-level=0}")
    with program.module.context, ir.Location.unknown():
        add_guards(program.module)
