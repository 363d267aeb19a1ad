"""Lowers each gpu.module to the LLVM dialect, with the target's `rocdl` or `nvvm` intrinsics."""

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import before, intrinsic, replace, run_passes
from occ.codegen.gpu.kernels import gpu_modules, settle_target, target_gpu
from occ.ir import mlir
from occ.ir.mlir import Operation, ir
from occ.ir.program import MODEL, Program
from occ.targets.gpus import MAX_ELEMENTS, WIDEST_ACCESS

_CONVERSIONS = {
    "HIP": "convert-gpu-to-rocdl{{chipset={gpu} runtime=HIP {options}}}",
    "CUDA": "convert-nvgpu-to-nvvm,convert-gpu-to-nvvm{{{options}}}",
}
_NATIVE = ("ceil", "copysign", "fabs", "floor", "round", "roundeven", "sqrt", "trunc")
_INTRINSICS = {f"llvm.intr.{name}": f"llvm.{name}" for name in _NATIVE}
_INTRINSICS |= {"arith.maxnumf": "llvm.maxnum", "arith.minnumf": "llvm.minnum"}
_FOR_MODELS = "index-bitwidth=32 use-bare-ptr-memref-call-conv=true"


def _keep_from_device_library(module: Operation, is_model: bool) -> None:
    """Upstream would call the vendor's library even for what LLVM has instructions for."""
    run_passes(
        module,
        "convert-math-to-llvm" if is_model else "convert-vector-to-llvm,convert-math-to-llvm",
    )
    for op in mlir.find(module, _INTRINSICS):
        with before(op):
            replace(op, intrinsic(_INTRINSICS[op.name], list(op.operands), [op.result.type]).result)


def _take_addresses(kernel: Operation) -> None:
    """Upstream passes a memref as a bare pointer only if its size is static."""
    arguments = list(air.body(kernel).arguments)[
        : len(kernel.attributes["function_type"].value.inputs)
    ]
    for value in filter(memory.is_memref, arguments):
        if not value.type.has_static_shape:
            value.set_type(ir.MemRefType.get([MAX_ELEMENTS], value.type.element_type))
    kernel.attributes["function_type"] = ir.TypeAttr.get(
        ir.FunctionType.get([x.type for x in arguments], [])
    )


def run(program: Program) -> None:
    gpu = target_gpu(program)
    settle_target(program)
    is_model = program.kind == MODEL
    conversion = _CONVERSIONS[gpu.runtime].format(gpu=gpu.name, options=_FOR_MODELS * is_model)
    with program.module.context, ir.Location.unknown():
        for module in gpu_modules(program.module):
            for kernel in mlir.find(module, {"gpu.func"}) if is_model else ():
                _take_addresses(kernel)
            _keep_from_device_library(module, is_model)
            run_passes(module, f"{conversion},convert-ub-to-llvm,reconcile-unrealized-casts")
            run_passes(module, "canonicalize,cse")
            for op in mlir.find(module, {"llvm.mlir.global"}):
                is_shared = op.attributes["addr_space"].value == memory.WORKGROUP
                if is_shared and "alignment" not in op.attributes:
                    op.attributes["alignment"] = mlir.i64_attr(WIDEST_ACCESS)
