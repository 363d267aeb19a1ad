"""Joins generated code, its descriptor and the runtime into one LLVM module."""

from collections.abc import Sequence
from dataclasses import replace

from occ.backend.artifact import Artifact
from occ.backend.descriptor import API, WeightsLayout, descriptor_module
from occ.backend.kernels import kernel_modules
from occ.errors import OccError

JIT_NAME = "occ_model"


def generated_modules(artifact: Artifact, split: bool) -> list[str]:
    return [
        module
        for index, variant in enumerate(artifact.variants)
        for module in kernel_modules(variant.llvm_ir, variant.target, index, split)
    ]


def jit_ir(artifact: Artifact) -> str:
    """The IR for `JITExecutor.of_model`, which supplies the weights and the compiled runtime."""
    artifact = replace(artifact, name=JIT_NAME, alternatives=())
    descriptor = descriptor_module(artifact, WeightsLayout(offsets=[0], size=0))
    (kernels,) = generated_modules(artifact, split=False)
    # Both are text that we wrote, and they share one name: joining them spares a parse and a print.
    descriptor = descriptor.replace("declare hidden void @occ_main(ptr)", "")
    return kernels + descriptor.replace("\ndeclare hidden ", "\ndeclare ")


def link_modules(name: str, runtime: str, modules: Sequence[str]) -> str:
    """One module in which only the C API is visible, so that models can share a program."""
    import llvmlite.binding as llvm

    context = llvm.create_context()
    linked = llvm.parse_assembly(runtime, context)
    for text in modules:
        try:
            module = llvm.parse_assembly(text, context)
        except RuntimeError as error:
            raise OccError(f"LLVM rejects the generated code: {error}") from None
        module.triple, module.data_layout = linked.triple, linked.data_layout
        linked.link_in(module)
    exported = {f"{name}_{function}" for function in API}
    for function in linked.functions:
        if not function.is_declaration and function.name not in exported:
            function.visibility, function.linkage = "default", "internal"
    return str(linked)
