"""Joins code that launches kernels with its part of the C runtime."""

import re

from occ.backend.modules import MAIN, KernelModule, tied_to, whole_module
from occ.backend.toolchain import Toolchain
from occ.codegen.gpu.entry import Entry
from occ.codegen.gpu.kernels import translate
from occ.errors import UsageError
from occ.ir.program import Program

_HOST_OPERATIONS = ("gpu.binary", "gpu.launch_func")  # which MLIR's translator turns into calls
_MODEL_RUNTIMES = {"cpu": "gpu_model.c", "metal": "metal_model.c", "ane": "core_ml_model.c"}
_REDIRECTED = {"malloc": "occ_gpu_malloc", "free": "occ_gpu_free"}


def link_program(program: Program, tools: Toolchain) -> KernelModule:
    if (entry := Entry.find(program.module)) is None:
        raise UsageError("no function is evidently the entry of the library", "--entry FUNCTION")
    gpu = program.target.gpu
    source = "gpu_vulkan.c" if gpu and gpu.runtime == "Vulkan" else "gpu_device.c"
    parts = [_runtime(tools, source) if gpu else _runtime(tools, "gpu_emulator.c")]
    for module in (program.module, entry.caller(program.signature)):
        text = translate(tied_to(program.target, module).operation, _HOST_OPERATIONS)
        parts.append(KernelModule(text, _REDIRECTED))
    return whole_module(parts)


def link_emulated_model(program: Program, tools: Toolchain) -> KernelModule:
    text = translate(tied_to(program.target, program.module).operation, ())
    model = KernelModule(text, _REDIRECTED | {MAIN: "occ_gpu_entry"})
    return whole_module([_runtime(tools, "gpu_emulated_model.c"), model])


def device_runtime(tools: Toolchain) -> KernelModule:
    """Its static names leave no symbols, which the JIT would take for kernels of the same name."""
    text = _runtime(tools, _MODEL_RUNTIMES[tools.target.device]).text
    return KernelModule(re.sub(r"(?m)^(define|@\S+ =) internal ", r"\1 private ", text), {})


def _runtime(tools: Toolchain, source: str) -> KernelModule:
    defines = [f"-DOCC_{gpu.runtime.upper()}"] if (gpu := tools.target.gpu) else []
    return KernelModule(tools.runtime_ir(source, *defines), {})
