"""Turns each memref.copy into a loop. Upstream would call a library that a kernel cannot have."""

from occ.codegen.gpu.copies import expand_copy
from occ.ir import mlir
from occ.ir.mlir import ir
from occ.ir.program import Program


def run(program: Program) -> None:
    with program.module.context, ir.Location.unknown():
        for copy in mlir.find(program.module.operation, {"memref.copy"}):
            expand_copy(copy)
