"""Rewrites what a kernel would otherwise need a vendor's device library for, and allows FMAs."""

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.elementary import applied
from occ.codegen.gpu import memory
from occ.codegen.gpu.building import before, convert, integer, number, refusal, replace, when
from occ.codegen.gpu.kernels import gpu_modules, target_gpu
from occ.ir import mlir
from occ.ir.elementary import FUNCTIONS
from occ.ir.mlir import Operation, ir
from occ.ir.program import MODEL, Program
from occ.ir.semantics import F32, INEXACT
from occ.targets.gpus import GPU

_TRANSCENDENTAL = {f"math.{op}" for op in (*INEXACT, "cbrt", "erfc", "sincos")} - {"math.fma"}
_CONTRACTED = ("arith.addf", "arith.subf", "arith.mulf")


def _expand_math(program: Program, op: Operation) -> None:
    name, type_ = op.name.removeprefix("math."), op.results[0].type
    wide, element = ir.F32Type.get(), type_
    if isinstance(type_, ir.VectorType) and type_.rank == 1 and type_.shape[0] > 1:
        wide, element = ir.VectorType.get(type_.shape, wide), type_.element_type
    if name not in FUNCTIONS or not isinstance(element, ir.FloatType) or element.width > 32:
        cause = f"a kernel cannot use {op.name} on {type_}"
        raise refusal(op, f"{cause}: it has {', '.join(FUNCTIONS)} on floats of up to 32 bits")
    code = Code(program.target, payload.emit)
    code.has_fma = True  # whatever the host has
    result = applied(
        code, FUNCTIONS[name], F32, [convert("arith.extf", x, wide) for x in op.operands]
    )
    replace(op, convert("arith.truncf", result, type_))


def _trap_unless(assertion: Operation) -> None:
    with when(mlir.value("arith.xori", [assertion.operands[0], number(1, 1)], integer(1))):
        mlir.create("llvm.intr.trap")
    assertion.erase()


def _make_private(alloca: Operation) -> None:
    """AMD's stack is an address space of its own."""
    type_ = alloca.result.type
    alloca.result.set_type(memory.in_space(type_, memory.PRIVATE))
    with ir.InsertionPoint.after(alloca):
        cast = mlir.create("memref.memory_space_cast", [alloca.result], [type_])
    alloca.result.replace_all_uses_except(cast.result, cast.operation)


def _legalize(program: Program, module: Operation, gpu: GPU) -> None:
    # A model's kernels have their FMAs already, and must round elsewhere as the CPU does.
    contracted = () if program.kind == MODEL else _CONTRACTED
    for op in mlir.find(
        module, {*contracted, *_TRANSCENDENTAL, "cf.assert", "gpu.printf", "memref.alloca"}
    ):
        with before(op):
            if op.name in contracted and "none" in str(op.attributes["fastmath"]):
                op.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<contract>")
            elif op.name in _TRANSCENDENTAL:
                _expand_math(program, op)
            elif op.name == "cf.assert" and gpu.runtime != "Vulkan":
                _trap_unless(op)
            elif op.name == "gpu.printf" and gpu.runtime != "CUDA":
                raise refusal(op, f"{op.name} is not supported on {gpu.name}", "a CPU --target")
            elif op.name == "memref.alloca" and memory.space_of(op.result.type) == memory.GLOBAL:
                _make_private(op)
    if gpu.runtime == "CUDA":  # where LLVM wants the stack in the generic space
        memory.renumber_spaces(module, {memory.PRIVATE: memory.GLOBAL})


def run(program: Program) -> None:
    with program.module.context, ir.Location.unknown():
        for module in gpu_modules(program.module):
            _legalize(program, module, target_gpu(program))
