"""Lowers each gpu.module to a spirv.module for Vulkan.

Upstream's conversion would bind a buffer for each memref, and knows nothing of Vulkan's liberties
with floats. So memory and what threads do together are spelt here first, and upstream converts the
arithmetic and the control flow.
"""

from occ.codegen.gpu import air
from occ.codegen.gpu.building import operations, run_passes, symbol_name
from occ.codegen.gpu.kernels import gpu_modules, settle_target
from occ.codegen.gpu.spirv.kernel import rewrite_kernel
from occ.ir import mlir
from occ.ir.mlir import Module, Operation, ir
from occ.ir.program import MODEL, Program

_CAPABILITIES = (
    "Shader, Int8, Int16, Int64, Float16, Float64, StorageBuffer8BitAccess,"
    " StorageBuffer16BitAccess, PhysicalStorageBufferAddresses, VulkanMemoryModel,"
    " SignedZeroInfNanPreserve, GroupNonUniform, GroupNonUniformShuffle, CooperativeMatrixKHR"
)
_EXTENSIONS = (
    "SPV_KHR_8bit_storage, SPV_KHR_16bit_storage, SPV_KHR_physical_storage_buffer,"
    " SPV_KHR_vulkan_memory_model, SPV_KHR_float_controls, SPV_KHR_cooperative_matrix"
)
_TARGET = (
    f"#spirv.target_env<#spirv.vce<v1.6, [{_CAPABILITIES}], [{_EXTENSIONS}]>,"
    " api=Vulkan, #spirv.resource_limits<>>"
)
_ROUNDED_AS_WRITTEN = {"spirv.FAdd", "spirv.FSub", "spirv.FMul", "spirv.FDiv"}


def _converted(original: Operation, is_model: bool) -> Operation:
    scratch = Module.create()
    scratch.operation.attributes["spirv.target_env"] = ir.Attribute.parse(_TARGET)
    scratch.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    copy = original.clone(ip=ir.InsertionPoint(scratch.body)).operation
    for kernel in mlir.find(copy, {"gpu.func"}):
        rewrite_kernel(kernel, is_model)
    width = f"use-64bit-index={str(not is_model).lower()}"
    run_passes(scratch, "gpu.module(symbol-dce),canonicalize,cse,convert-math-to-spirv")
    run_passes(scratch, f"convert-gpu-to-spirv{{{width}}},spirv.module(spirv-lower-abi-attrs)")
    (module,) = mlir.find(scratch.operation, {"spirv.module"})
    _keep_numbers(module)
    run_passes(scratch, "spirv.module(cse,spirv-update-vce)")
    _declare_capabilities(module)
    return module.detach_from_parent().operation


def _keep_numbers(module: Operation) -> None:
    """A driver may otherwise reorder sums, and take it that there is no NaN or infinity."""
    for op in mlir.find(module, _ROUNDED_AS_WRITTEN):
        op.attributes["no_contraction"] = ir.UnitAttr.get()
    mode = ir.Attribute.parse("#spirv.execution_mode<SignedZeroInfNanPreserve>")
    for entry in mlir.find(module, {"spirv.EntryPoint"}):
        with ir.InsertionPoint.after(entry):
            bits = ir.Attribute.parse("[32 : i32]")
            mlir.create(
                "spirv.ExecutionMode", fn=entry.attributes["fn"], execution_mode=mode, values=bits
            )
    module.attributes["memory_model"] = ir.Attribute.parse("#spirv.memory_model<Vulkan>")


def _declare_capabilities(module: Operation) -> None:
    """Upstream overlooks those of built-in variables, and names extensions that 1.6 absorbed."""
    text = str(module.attributes["vce_triple"])
    found = text[text.index("[") + 1 : text.index("]")].split(", ")
    builtins = (x.attributes.get("built_in") for x in mlir.find(module, {"spirv.GlobalVariable"}))
    found += ["VulkanMemoryModel", "SignedZeroInfNanPreserve", "PhysicalStorageBufferAddresses"]
    found += ["GroupNonUniform"] * any("Subgroup" in str(name) for name in builtins)
    extension = "SPV_KHR_cooperative_matrix" * ("CooperativeMatrixKHR" in found)
    triple = f"#spirv.vce<v1.6, [{', '.join(dict.fromkeys(found))}], [{extension}]>"
    module.attributes["vce_triple"] = ir.Attribute.parse(triple)


def run(program: Program) -> None:
    settle_target(program)
    with program.module.context, ir.Location.unknown():
        for module in gpu_modules(program.module):
            converted, body = _converted(module, program.kind == MODEL), air.body(module)
            kernels = {
                symbol_name(x): x.attributes["function_type"].value
                for x in mlir.find(module, {"gpu.func"})
            }
            for op in operations(body):
                op.erase()
            body.append(converted)
            with ir.InsertionPoint(body):  # for the launches to name
                for name, type_ in kernels.items():
                    mlir.function(name, type_.inputs).attributes["gpu.kernel"] = ir.UnitAttr.get()
            module.attributes["targets"] = ir.ArrayAttr.get([ir.Attribute.parse(_TARGET)])
