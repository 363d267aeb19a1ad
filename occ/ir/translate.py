"""From the LLVM dialect to the text of LLVM IR."""

from torch_mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir

from occ.errors import OccError
from occ.ir.mlir import Module, Operation, ir


def to_llvm_ir(module: Module) -> str:
    # MLIR's translator crashes on an operation that it does not know.
    if left := _untranslatable(module):
        raise OccError(
            f"the pipeline left operations outside the LLVM dialect: {', '.join(left)}",
            "add the passes that lower them to the pipeline's last stage",
        )
    return translate_module_to_llvmir(module.operation)


def _untranslatable(module: Module) -> list[str]:
    names = set()

    def note(op: Operation) -> ir.WalkResult:
        names.add(op.name)
        return ir.WalkResult.ADVANCE

    for op in module.body.operations:
        op.operation.walk(note)
    return sorted(name for name in names if not name.startswith("llvm."))
