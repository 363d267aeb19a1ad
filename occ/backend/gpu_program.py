"""Joins a lowered GPU program, its entry and its runtime into what the back end takes."""

from occ.backend.modules import KernelModule, tied_to, whole_module
from occ.backend.toolchain import Toolchain
from occ.codegen.gpu.entry import Entry
from occ.codegen.gpu.kernels import translate
from occ.errors import UsageError
from occ.ir.program import Program

_HOST_OPERATIONS = ("gpu.binary", "gpu.launch_func")  # which MLIR's translator turns into calls
_REDIRECTED = {"malloc": "occ_gpu_malloc", "free": "occ_gpu_free"}


def link_program(program: Program, tools: Toolchain) -> KernelModule:
    if (entry := Entry.find(program.module)) is None:
        raise UsageError("no function is evidently the entry of the library", "--entry FUNCTION")
    gpu = program.target.gpu
    defines = [f"-DOCC_{gpu.runtime}"] if gpu else []
    runtime = tools.runtime_ir("gpu_device.c" if gpu else "gpu_emulator.c", *defines)
    parts = [KernelModule(runtime, {})]
    for module in (program.module, entry.caller(program.signature)):
        text = translate(tied_to(program.target, module).operation, _HOST_OPERATIONS)
        parts.append(KernelModule(text, _REDIRECTED))
    return whole_module(parts)
