"""Finds the kernels of an outlined program, and what is known about them."""

import math

from occ.abi.signature import MemoryPlan
from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import ancestors, refusal
from occ.errors import UsageError
from occ.ir import mlir
from occ.ir.mlir import Module, Operation, Value
from occ.ir.program import MODEL, Program
from occ.ir.translate import translate_module_to_llvmir
from occ.targets.gpus import GPU

WORKGROUP_BYTES = "occ.workgroup_bytes"  # on a launch: what its kernel declares


def gpu_modules(module: Module) -> list[Operation]:
    return [op.operation for op in module.body.operations if op.operation.name == "gpu.module"]


def kernel_of(op: Operation) -> Operation:
    found = next((outer for outer in ancestors(op) if outer.name == "gpu.func"), None)
    if found is None:
        raise refusal(op, f"{op.name} must be in a kernel, or in a function that can be inlined")
    return found


def known_threads(kernel: Operation) -> int | None:
    key = "known_block_size"
    return math.prod(kernel.attributes[key]) if key in kernel.attributes else None


def attributions(kernel: Operation) -> tuple[list[Value], list[Value]]:
    """The workgroup and the private buffers that a gpu.func declares."""
    key, parameters = "workgroup_attributions", kernel.attributes["function_type"].value.inputs
    buffers = list(air.body(kernel).arguments)[len(parameters) :]
    count = kernel.attributes[key].value if key in kernel.attributes else 0
    return buffers[:count], buffers[count:]


def workgroup_globals(kernel: Operation) -> dict[str, list[Operation]]:
    """The globals in workgroup memory that it uses, each with the operations that name it."""
    found: dict[str, list[Operation]] = {}
    for op in mlir.find(kernel, {"memref.get_global"}):
        if memory.space_of(op.result.type) == memory.WORKGROUP:
            found.setdefault(op.attributes["name"].value, []).append(op)
    return found


def target_gpu(program: Program) -> GPU:
    if program.target.gpu is None:
        raise UsageError("this pass is for a GPU", "--target gpu, or --pipeline air-cpu")
    return program.target.gpu


def settle_target(program: Program) -> None:
    """Giving the program its plan is what keeps a later dump from going on to another target."""
    if program.kind == MODEL:  # which has had its plan since it became launches
        return
    program.kernels = sum(
        "kernel" in op.attributes for op in mlir.find(program.module.operation, {"gpu.func"})
    )
    program.plan = MemoryPlan(0, 0, len(program.signature.symbols), (), ())


def translate(module: Operation, others: tuple[str, ...]) -> str:
    """LLVM IR. `others` start the names of what may be left besides the LLVM dialect."""
    for op in mlir.walk(module):  # MLIR's translator would crash on anything else
        if not op.name.startswith(("llvm.", *others)):
            raise refusal(op, f"{op.name} cannot be compiled for this target")
    return translate_module_to_llvmir(module)
