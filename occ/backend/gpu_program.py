"""Joins a lowered GPU program, its entry and its runtime into what the back end takes."""

import llvmlite.binding as llvm

from occ.backend.llvm_text import to_llvm22
from occ.backend.toolchain import Toolchain
from occ.codegen.gpu.entry import Entry
from occ.codegen.gpu.kernels import translate
from occ.errors import OccError, UsageError
from occ.ir.program import Program

_HOST_OPERATIONS = ("gpu.binary", "gpu.launch_func")  # which MLIR's translator turns into calls


def link_program(program: Program) -> str:
    """LLVM IR that defines `occ_main`."""
    if (entry := Entry.find(program.module)) is None:
        raise UsageError("no function is evidently the entry of the library", "--entry FUNCTION")
    gpu, tools, context = program.target.gpu, Toolchain(program.target), llvm.create_context()
    defines = [f"-DOCC_{gpu.runtime}"] if gpu else []
    runtime = tools.runtime_ir("gpu_device.c" if gpu else "gpu_emulator.c", *defines)
    linked = llvm.parse_assembly(runtime, context)
    for module in (program.module, entry.caller(program.signature)):
        text = translate(module.operation, _HOST_OPERATIONS)
        try:
            part = llvm.parse_assembly(to_llvm22(text), context)
            part.triple, part.data_layout = linked.triple, linked.data_layout
            for function in part.functions:
                if function.is_declaration and function.name in ("malloc", "free"):
                    function.name = f"occ_gpu_{function.name}"
            linked.link_in(part)
        except RuntimeError as error:
            raise OccError(f"LLVM rejects the host code: {error}") from None
    return str(linked)
