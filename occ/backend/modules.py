"""Cuts a module in the LLVM dialect into one LLVM module for each kernel.

Everything about the target is in function attributes, so a module needs no compiler flags and can
be linked with baseline code. The model's own functions go by placeholders, so equal kernels have
equal text whatever they are called.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import llvmlite.binding as llvm

from occ.backend.llvm_text import to_llvm22
from occ.errors import OccError
from occ.ir import mlir
from occ.ir.mlir import Module, Operation, ir
from occ.ir.translate import to_llvm_ir
from occ.targets import TargetArch

MAIN = "occ_main"
_NAMING_SYMBOLS = {"llvm.func", "llvm.call", "llvm.invoke", "llvm.mlir.addressof"}
_DECLARED_WITH = ("sym_name", "function_type", "CConv", "arg_attrs", "res_attrs")
_CALLS_USE_GOT = 'llvm.module_flags [#llvm.mlir.module_flag<max, "RtLibUseGOT", 1 : i32>]'


class KernelModule(NamedTuple):
    text: str  # LLVM IR
    names: dict[str, str]  # what each placeholder in it stands for


def kernel_modules(module: Module, target: TargetArch) -> list[KernelModule]:
    """Modules that together define `MAIN`. Each kernel gets one, with its tasks and helpers."""
    ops = [op.operation for op in module.body.operations]
    with module.context, ir.Location.unknown():
        if not all(op.name == "llvm.func" or "constant" in op.attributes for op in ops):
            # A variable, which an edited dump may have, cannot be copied into each of its users.
            return [whole_module([KernelModule(to_llvm_ir(tied_to(target, module)), {})])]
        symbols = {op.attributes["sym_name"].value: op for op in ops}
        entries = [name for name, op in symbols.items() if _stands_alone(name, op)]
        return [_extracted(name, symbols, set(entries), target) for name in entries]


def _stands_alone(name: str, op: Operation) -> bool:
    is_inlined, is_task = "always_inline" in op.attributes, ".task" in name
    return op.name == "llvm.func" and _is_defined(op) and not (is_inlined or is_task)


def _extracted(
    root: str, symbols: Mapping[str, Operation], entries: Container[str], target: TargetArch
) -> KernelModule:
    """The function `root`, with copies of the tasks, helpers and constants that it reaches."""
    module, spelt, pending = Module.create(), {root: _placeholder(0, root)}, [root]

    def spelling(name: str) -> str:
        if name not in spelt:
            is_own = _is_defined(symbols[name])
            spelt[name] = _placeholder(len(spelt), name) if is_own else name
            pending.append(name)
        return spelt[name]

    for name in pending:
        original = symbols[name].attributes
        with ir.InsertionPoint(module.body):
            if name in entries and name != root:
                kept = {key: original[key] for key in _DECLARED_WITH if key in original}
                copy = mlir.create("llvm.func", regions=1, **kept)
            else:
                copy = symbols[name].clone().operation
        copy.attributes["sym_name"] = ir.StringAttr.get(spelt[name])
        if name == root:
            copy.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<external>")
            copy.attributes["visibility_"] = mlir.i64_attr(1)  # hidden
        elif _is_defined(copy):
            copy.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
        for op in mlir.find(copy, _NAMING_SYMBOLS):
            for key in ("callee", "global_name", "personality"):
                if key in op.attributes:
                    op.attributes[key] = ir.FlatSymbolRefAttr.get(
                        spelling(op.attributes[key].value)
                    )
    names = {placeholder: name for name, placeholder in spelt.items() if placeholder != name}
    return KernelModule(to_llvm22(to_llvm_ir(tied_to(target, module))), names)


def _placeholder(number: int, name: str) -> str:
    """Long enough for the name, and a variant's suffix, to overwrite it in an object file."""
    return f"occ.symbol.{number:0{(len(name.encode()) // 32 + 1) * 32}}"


def _is_defined(op: Operation) -> bool:
    return "value" in op.attributes or len(op.regions[0].blocks) > 0


def tied_to(target: TargetArch, module: Module) -> Module:
    """Gives the module's functions the target's attributes, in place."""
    # The JIT has no room for x86's PLT entries, so calls go through the GOT. A linker undoes that.
    uses_got = target.arch == "x86_64"
    with module.context, ir.Location.unknown():
        own = ir.Attribute.parse(_attributes(target))
        outside = [ir.StringAttr.get("nonlazybind")] * uses_got
        for op in (op.operation for op in module.body.operations):
            if op.name == "llvm.func" and not op.attributes["sym_name"].value.startswith("llvm."):
                added = own if _is_defined(op) else outside
                op.attributes["passthrough"] = ir.ArrayAttr.get(
                    [*added, *op.attributes.get("passthrough", ())]
                )
        if uses_got:
            module.body.append(Operation.parse(_CALLS_USE_GOT))
    return module


def _attributes(target: TargetArch) -> str:
    settings = {
        "uwtable": "2",
        "target-cpu": "x86-64" if target.arch == "x86_64" else "generic",
        "tune-cpu": "generic" if target.name in ("x86-64", "aarch64") else target.name,
        "target-features": ",".join(f"+{feature}" for feature in sorted(target.features)),
    }
    if target.arch == "x86_64":
        # Or LLVM splits 512-bit vectors in two for the CPUs that it thinks prefer 256.
        bits = str(8 * target.vector_bytes)
        settings |= {"prefer-vector-width": bits, "min-legal-vector-width": bits}
    elif "sve" in target.features:
        # The least and the most multiples of 128 bits. The code is right for any longer vectors.
        settings["vscale_range"] = str(target.vector_bytes // 16 << 32 | 16)
        # Or, for Neoverse V1, LLVM loads and then broadcasts, on the pipes that the FMAs need.
        settings["target-features"] += ",-no-sve-fp-ld1r"
    if target.os == "macos":
        settings["frame-pointer"] = "non-leaf"  # Apple's ABI requires it
    pairs = ", ".join(f'["{key}", "{value}"]' for key, value in settings.items())
    return f'["nounwind", {pairs}]'


def whole_module(modules: Iterable[KernelModule]) -> KernelModule:
    """One module that defines `MAIN`, and hides all else."""
    linked, placeholder = link_modules(modules, {MAIN}), _placeholder(0, MAIN)
    for function in linked.functions:
        if function.name == MAIN:
            function.name, function.visibility = placeholder, "hidden"
    return KernelModule(str(linked), {placeholder: MAIN})


def link_modules(modules: Iterable[KernelModule], exported: Container[str]) -> llvm.ModuleRef:
    """The first module gives the triple. What is not `exported` becomes internal."""
    context = llvm.create_context()

    def parsed(text: str, names: dict[str, str]) -> llvm.ModuleRef:
        module = llvm.parse_assembly(to_llvm22(text), context)
        for value in *module.functions, *module.global_variables:
            value.name = names.get(value.name, value.name)
        return module

    try:
        linked, *others = (parsed(*module) for module in modules)
        for module in others:
            module.triple, module.data_layout = linked.triple, linked.data_layout
            linked.link_in(module)
    except RuntimeError as error:
        raise OccError(f"LLVM rejects the generated code: {error}") from None
    for value in *linked.functions, *linked.global_variables:
        is_visible = value.linkage not in (llvm.Linkage.private, llvm.Linkage.appending)
        if is_visible and not value.is_declaration and value.name not in exported:
            value.visibility, value.linkage = "default", "internal"
    return linked
