"""From a gpu.module in the LLVM dialect to PTX, or to a linked AMD code object."""

import re
import tempfile
from pathlib import Path

import llvmlite.binding as llvm

from occ.backend.llvm_text import to_llvm22
from occ.backend.toolchain import Toolchain
from occ.errors import OccError
from occ.targets import TargetArch
from occ.targets.gpus import GPU

PTX_FEATURES = "+ptx78"  # the first that has sm_90
_TRIPLES = {"HIP": "amdgcn-amd-amdhsa", "CUDA": "nvptx64-nvidia-cuda"}
_PROVIDED = {"HIP": (), "CUDA": ("vprintf", "malloc", "free")}  # by the driver

# Version 5 of the code object, which ROCm 6 and later load, passes a launch's sizes as hidden
# arguments. These stand in for the functions of AMD's device library that read them.
_AMD_SUPPORT = """
define linkonce_odr i64 @__ockl_get_num_groups(i32 %axis) alwaysinline {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %field = getelementptr i32, ptr addrspace(4) %hidden, i32 %axis
  %count = load i32, ptr addrspace(4) %field
  %wide = zext i32 %count to i64
  ret i64 %wide
}
define linkonce_odr i64 @__ockl_get_local_size(i32 %axis) alwaysinline {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %sizes = getelementptr i8, ptr addrspace(4) %hidden, i32 12
  %field = getelementptr i16, ptr addrspace(4) %sizes, i32 %axis
  %size = load i16, ptr addrspace(4) %field
  %wide = zext i16 %size to i64
  ret i64 %wide
}
!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
"""


def compile_kernels(llvm_ir: str, target: TargetArch, gpu: GPU) -> bytes:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    triple, is_cuda = _TRIPLES[gpu.runtime], gpu.runtime == "CUDA"
    machine = llvm.Target.from_triple(triple).create_target_machine(
        gpu.name, PTX_FEATURES * is_cuda, opt=3, reloc="pic", codemodel="small"
    )
    try:
        module = llvm.parse_assembly(_for_llvm22(llvm_ir), llvm.create_context())
        module.triple, module.data_layout = triple, str(machine.target_data)
        if not is_cuda:
            _add_amd_support(module)
        module.verify()
    except RuntimeError as error:
        raise OccError(f"LLVM rejects the kernels: {error}") from None
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    for function in module.functions:
        is_known = function.name.startswith("llvm.") or function.name in _PROVIDED[gpu.runtime]
        if function.is_declaration and not is_known:
            raise OccError(f"a kernel needs '{function.name}', which {gpu.name} does not provide")
    if is_cuda:
        return machine.emit_assembly(module).encode()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.o").write_bytes(machine.emit_object(module))
        Toolchain(target).zig(
            *("ld.lld", "-shared", "--no-undefined", "kernels.o", "-o", "kernels.hsaco"),
            cwd=Path(folder),
        )
        return Path(folder, "kernels.hsaco").read_bytes()


def _add_amd_support(module: llvm.ModuleRef) -> None:
    support = llvm.parse_assembly(_AMD_SUPPORT, module._context)
    support.triple, support.data_layout = module.triple, module.data_layout
    module.link_in(support)


def _for_llvm22(text: str) -> str:
    return re.sub(r'("uniform-work-group-size")(?!=)', r'\1="true"', to_llvm22(text))
