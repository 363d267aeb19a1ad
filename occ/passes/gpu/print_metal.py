"""Replaces each gpu.module with a gpu.binary that holds its kernel's source in Metal."""

from occ.backend.llvm_text import quoted
from occ.codegen.gpu.building import before, refusal
from occ.codegen.gpu.kernels import gpu_modules
from occ.codegen.gpu.metal.kernel import print_kernel
from occ.ir import mlir
from occ.ir.mlir import ir
from occ.ir.program import Program

# An object must name a target, and this is the only one of upstream's that can say Metal.
_TARGET = "#spirv.target_env<#spirv.vce<v1.0, [Shader], []>, api=Metal, #spirv.resource_limits<>>"


def run(program: Program) -> None:
    with program.module.context:
        for module in gpu_modules(program.module):
            if len(kernels := mlir.find(module, {"gpu.func"})) != 1:
                raise refusal(module, "for Metal, a gpu.module holds one kernel")
            with before(module):
                source = quoted(print_kernel(kernels[0]).encode())
                object_ = ir.Attribute.parse(f"#gpu.object<{_TARGET}, assembly = {source}>")
                mlir.create(
                    "gpu.binary",
                    sym_name=module.attributes["sym_name"],
                    objects=ir.ArrayAttr.get([object_]),
                    offloadingHandler=ir.Attribute.parse("#gpu.select_object"),
                )
            module.erase()
