"""Makes an access outside a buffer, or a division by zero, a failed assertion."""

from occ.codegen.common.foreign_guards import add_guards
from occ.codegen.gpu.building import run_passes
from occ.codegen.gpu.kernels import gpu_modules
from occ.ir.mlir import ir
from occ.ir.program import MODEL, Program


def run(program: Program) -> None:
    # A model's host code is generated, and views memory whose size it does not state.
    roots = gpu_modules(program.module) if program.kind == MODEL else [program.module.operation]
    for root in roots:
        run_passes(root, "generate-runtime-verification{verbose-level=0}")
        with program.module.context, ir.Location.unknown():
            add_guards(root)
