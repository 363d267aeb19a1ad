"""Lowers each gpu.module to the LLVM dialect, with the target's `rocdl` or `nvvm` intrinsics."""

from occ.codegen.gpu import memory
from occ.codegen.gpu.building import before, intrinsic, replace, run_passes
from occ.codegen.gpu.kernels import gpu_modules, settle_target, target_gpu
from occ.ir import mlir
from occ.ir.mlir import Operation
from occ.ir.program import Program

_CONVERSIONS = {
    "HIP": "convert-gpu-to-rocdl{{chipset={} runtime=HIP}}",
    "CUDA": "convert-gpu-to-nvvm",
}
_NATIVE = ("ceil", "copysign", "fabs", "floor", "round", "roundeven", "sqrt", "trunc")
_INTRINSICS = {f"llvm.intr.{name}": f"llvm.{name}" for name in _NATIVE}
_INTRINSICS |= {"arith.maxnumf": "llvm.maxnum", "arith.minnumf": "llvm.minnum"}
_WIDEST_ACCESS = 16  # aligned so, neighbouring words of workgroup memory can be read at once


def _keep_from_device_library(module: Operation) -> None:
    """Upstream would call the vendor's library even for what LLVM has instructions for."""
    run_passes(module, "convert-vector-to-llvm,convert-math-to-llvm")
    for op in mlir.find(module, _INTRINSICS):
        with before(op):
            replace(op, intrinsic(_INTRINSICS[op.name], list(op.operands), [op.result.type]).result)


def run(program: Program) -> None:
    gpu = target_gpu(program)
    settle_target(program)
    conversion = _CONVERSIONS[gpu.runtime].format(gpu.name)
    with program.module.context:
        for module in gpu_modules(program.module):
            _keep_from_device_library(module)
            run_passes(module, f"{conversion},convert-ub-to-llvm,reconcile-unrealized-casts")
            run_passes(module, "canonicalize,cse")
            for op in mlir.find(module, {"llvm.mlir.global"}):
                is_shared = op.attributes["addr_space"].value == memory.WORKGROUP
                if is_shared and "alignment" not in op.attributes:
                    op.attributes["alignment"] = mlir.i64_attr(_WIDEST_ACCESS)
