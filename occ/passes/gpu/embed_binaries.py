"""Replaces each gpu.module with a gpu.binary that holds its code object, PTX or SPIR-V."""

from occ.backend.device_code import PTX_FEATURES, compile_kernels
from occ.backend.llvm_text import quoted
from occ.codegen.gpu.building import before, run_passes
from occ.codegen.gpu.kernels import gpu_modules, target_gpu, translate
from occ.ir import mlir
from occ.ir.mlir import ir
from occ.ir.program import Program

_OBJECTS = {
    "HIP": '#gpu.object<#rocdl.target<chip = "{chip}">, bin = {code}>',
    "CUDA": '#gpu.object<#nvvm.target<chip = "{chip}", features = "{ptx}">, assembly = {code}>',
}


def run(program: Program) -> None:
    gpu = target_gpu(program)
    if gpu.runtime == "Vulkan":
        return run_passes(program.module, "gpu-module-to-binary")
    with program.module.context:
        for module in gpu_modules(program.module):
            llvm_ir = translate(module, ("rocdl.", "nvvm."))
            code = quoted(compile_kernels(llvm_ir, program.target, gpu))
            object_ = _OBJECTS[gpu.runtime].format(chip=gpu.name, ptx=PTX_FEATURES, code=code)
            with before(module):
                mlir.create(
                    "gpu.binary",
                    sym_name=module.attributes["sym_name"],
                    objects=ir.ArrayAttr.get([ir.Attribute.parse(object_)]),
                    offloadingHandler=ir.Attribute.parse("#gpu.select_object"),
                )
            module.erase()
