"""JITExecutor: compiles LLVM IR in this process, with MCJIT."""

import ctypes
import json
import re
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from occ.abi.metadata import Metadata
from occ.abi.trees import Trees
from occ.backend.artifact import Artifact
from occ.backend.cache import Cache, key_of
from occ.backend.descriptor import WEIGHTS_SYMBOL, WeightsLayout, descriptor_module
from occ.backend.llvm_text import to_llvm22
from occ.backend.objects import compile_objects
from occ.backend.toolchain import Toolchain
from occ.errors import OccError
from occ.ir.weights import ALIGNMENT, Weight, section_offsets, weight_bytes
from occ.runtime.api import Api
from occ.runtime.model import PICKLE_VERSION, Model, check_pickle_version
from occ.targets import TargetArch

_C_TYPES: dict[str, Any] = {
    "void": None,
    "ptr": ctypes.c_void_p,
    "i1": ctypes.c_bool,
    "i8": ctypes.c_int8,
    "i16": ctypes.c_int16,
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
_LIBRARY_CALLS_USE_GOT = '!llvm.module.flags = !{!0}\n!0 = !{i32 7, !"RtLibUseGOT", i32 1}'

# If the linker misses one outside name, it leaves them all null and says nothing. This shows it.
_LINK_PROBE = "\n@occ.outside = external global i8\n@occ.linked = constant ptr @occ.outside\n"

_runtime: list[llvm.ExecutionEngine] = []  # loaded once, for all models


class JITExecutor:
    """Compiles any LLVM IR for this machine, and calls its functions."""

    def __init__(self, llvm_ir: str) -> None:
        self._code: _Code | None = _Code(to_llvm22(llvm_ir), Cache())

    def execute(self, name: str, *arguments: Any) -> Any:
        """Calls a function, and returns its result.

        An array is passed as a pointer to its dense data, which the function may change. A number
        is passed as the parameter's type.
        """
        code = self._code
        if code is None:
            raise OccError("the model is closed")
        function = code.function(name)
        if len(arguments) != len(function.argtypes):
            raise OccError(
                f"'{name}' takes {len(function.argtypes)} argument(s), "
                f"but was given {len(arguments)}"
            )
        values, copies = list(arguments), list[tuple[np.ndarray, np.ndarray]]()
        for index, (value, kind) in enumerate(zip(arguments, function.argtypes)):
            if isinstance(value, np.ndarray) != (kind is ctypes.c_void_p):
                needed = "an array" if kind is ctypes.c_void_p else "a number"
                raise OccError(f"argument {index + 1} of '{name}' must be {needed}")
            if isinstance(value, np.ndarray):
                values[index] = _dense_once(value, copies, name).ctypes.data
        try:
            result = function(*values)
        except ctypes.ArgumentError as error:
            raise OccError(f"cannot call '{name}': {error}") from None
        for original, dense in copies:
            if dense is not original and original.flags.writeable:
                original[...] = dense
        return result


def _dense_once(
    array: np.ndarray, copies: list[tuple[np.ndarray, np.ndarray]], function: str
) -> np.ndarray:
    """The array or a dense copy, noted in `copies`. Two copies of one memory would part ways."""
    dense = np.require(array, array.dtype.newbyteorder("="), ("C", "ALIGNED"))
    for other, its_dense in copies:
        if other.__array_interface__ == array.__array_interface__:
            return its_dense
        is_copied = dense is not array or its_dense is not other
        may_change = array.flags.writeable or other.flags.writeable
        if is_copied and may_change and np.shares_memory(array, other):
            raise OccError(
                f"two arguments of '{function}' overlap, and one is not dense", "pass a copy of one"
            )
    copies.append((array, dense))
    return dense


class JITModel(Model, JITExecutor):
    """What `occ.compile` returns."""

    def __init__(self, name: str, code: "_Code", threads: int | None) -> None:
        self._code = code
        text = ctypes.string_at(code.function(f"{name}_signature")())
        metadata = Metadata.of(json.loads(text))
        super().__init__(Api(code.engine.get_function_address, metadata, code), threads)

    @staticmethod
    def of(artifact: Artifact, threads: int | None, cache: Cache) -> "JITModel":
        return JITModel(artifact.name, _model_code(artifact, cache), threads)

    def __reduce__(self) -> tuple:
        self._open_api()
        assert self._code
        trees = {name: entry.trees for name, entry in self._entries.items() if entry.trees}
        origin = PICKLE_VERSION, _runtime_identity()
        return _unpickled, (*origin, self.metadata.name, self._code.parts, self._threads, trees)

    def nest_as(self, trees: Mapping[str, Trees]) -> None:
        for name, each in trees.items():
            self._entries[name].trees = each

    def close(self) -> None:
        super().close()
        self._code = None


def _unpickled(
    version: int, runtime: str, name: str, parts: tuple, threads: int, trees: Mapping[str, Trees]
) -> JITModel:
    check_pickle_version(version)
    if runtime != _runtime_identity():
        raise OccError(
            "the model was compiled in memory by another version of occ, or for another system",
            "pickle a library that occ.load has loaded",
        )
    descriptor, objects, weights = parts
    section = _weight_section([Weight.of("all", weights)])  # which is aligned again
    model = JITModel(name, _Code(descriptor, Cache(), objects, section), threads)
    model.nest_as(trees)
    return model


@cache
def _runtime_identity() -> str:
    """Such a model calls the C runtime of whichever occ unpickles it."""
    return key_of(Toolchain(TargetArch.detect_host()).runtime_ir())


def _model_code(artifact: Artifact, cache: Cache) -> "_Code":
    """The kernels are a library's objects, and only the descriptor is compiled in this process."""
    flags = ["-mcmodel=large"] * _lacks_branch_stubs()
    objects = compile_objects(Toolchain(artifact.target, cache), artifact.modules, *flags)
    descriptor = descriptor_module(artifact, WeightsLayout(offsets=[0], size=0))
    return _Code(descriptor, cache, objects, _weight_section(artifact.weights))


class _Code:
    """Machine code, linked with the C runtime, that lives as long as this object."""

    def __init__(
        self,
        llvm_ir: str,
        cache: Cache,
        objects: Sequence[bytes] = (),
        weights: np.ndarray | None = None,
    ) -> None:
        self.parts = llvm_ir, objects, weights
        is_model = weights is not None
        machine = _model_machine() if is_model else _general_machine()
        try:
            # A context of its own, or the types and constants of every model would pile up.
            module = llvm.parse_assembly(llvm_ir + _LINK_PROBE, llvm.create_context())
            module.verify()
        except RuntimeError as error:
            raise OccError(f"invalid LLVM IR: {str(error).strip()}") from None
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        _optimise(module, machine)

        self._module = module
        self.engine = (
            _compact_engine(module, machine)
            if is_model
            else llvm.create_mcjit_compiler(module, machine)
        )
        # The engine must go before its LLVM context, even if both are garbage in one cycle.
        weakref.finalize(self, self.engine.close).atexit = False
        if not _runtime:
            _runtime.append(_load_runtime(cache))
        for code in objects:
            self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        for value in *module.functions, *module.global_variables:
            if value.name == WEIGHTS_SYMBOL and weights is not None:
                self.engine.add_global_mapping(value, weights.ctypes.data)
            elif not is_model and value.is_declaration and not _is_provided(value.name):
                # MCJIT would abort the process.
                raise OccError(f"the LLVM IR uses '{value.name}', which is not defined")
        self.engine.finalize_object()
        if not ctypes.c_void_p.from_address(self.engine.get_global_value_address("occ.linked")):
            raise OccError("LLVM compiles the IR into a call of a function that this process lacks")
        self._functions: dict[str, Any] = {}

    def function(self, name: str) -> Any:
        if name not in self._functions:
            public = {
                function.name: function
                for function in self._module.functions
                if not function.is_declaration
                and function.linkage not in (llvm.Linkage.internal, llvm.Linkage.private)
            }
            if name not in public:
                raise OccError(f"the LLVM IR has no function '{name}'; it has {', '.join(public)}")
            types = [str(kind) for kind in public[name].global_value_type.elements]
            if unsupported := [kind for kind in types if kind not in _C_TYPES]:
                raise OccError(f"cannot call '{name}': Python cannot pass a {unsupported[0]}")
            prototype = ctypes.CFUNCTYPE(*(_C_TYPES[kind] for kind in types))
            self._functions[name] = prototype(self.engine.get_function_address(name))
        return self._functions[name]


def _load_runtime(cache: Cache) -> llvm.ExecutionEngine:
    """Loads the C runtime, and tells the JIT's linker of its functions."""
    tools, machine = Toolchain(TargetArch.detect_host(), cache), _model_machine()
    if _lacks_branch_stubs():
        code = machine.emit_object(llvm.parse_assembly(tools.runtime_ir(), llvm.create_context()))
    else:
        code = tools.runtime_object()
    engine = _compact_engine(llvm.parse_assembly("", llvm.create_context()), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    for name in re.findall(r"^define hidden [^@]*@(\w+)", tools.runtime_ir(), re.MULTILINE):
        llvm.add_symbol(name, engine.get_function_address(name))
    llvm.add_symbol("occ.outside", engine.get_function_address("occ_execute"))
    return engine


def _is_provided(name: str) -> bool:
    return name.startswith("llvm.") or bool(llvm.address_of_symbol(name))


@cache
def _native_target() -> llvm.Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(llvm.get_process_triple())


def _general_machine() -> llvm.TargetMachine:
    features = ",".join(f"+{feature}" for feature in TargetArch.detect_host().features)
    return _native_target().create_target_machine(features=features, jit=True)


def _model_machine() -> llvm.TargetMachine:
    """Makes the code that a library would have. A model's functions name their own CPU."""
    model = "large" if _lacks_branch_stubs() else "small"
    return _native_target().create_target_machine(reloc="pic", codemodel=model, jit=True)


def _lacks_branch_stubs() -> bool:
    """Whether the JIT's linker would abort on a direct call to a function over 128 MB away.

    On Mach-O, the large code model is the small one but for going through the GOT. That covers
    the calls that LLVM itself adds, such as memcpy's.
    """
    host = TargetArch.detect_host()
    return (host.arch, host.os) == ("aarch64", "macos")


def _compact_engine(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> llvm.ExecutionEngine:
    """Keeps code and data in one block, within reach of the small code model's offsets.

    The block has no room for x86's PLT entries, and running out aborts: calls use the GOT instead.
    """
    if TargetArch.detect_host().arch == "x86_64":
        module.link_in(llvm.parse_assembly(_LIBRARY_CALLS_USE_GOT, module._context))
        for function in module.functions:
            if function.is_declaration and not function.name.startswith("llvm."):
                function.add_function_attribute("nonlazybind")
    return llvm.create_mcjit_compiler(module, machine, use_lmm=True)


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """The same pipeline as a library's code goes through."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _weight_section(weights: Sequence[Weight]) -> np.ndarray:
    *offsets, size = section_offsets(weights)
    memory = np.zeros(size + 2 * ALIGNMENT, np.uint8)
    section = memory[-memory.ctypes.data % ALIGNMENT :]
    for weight, offset in zip(weights, offsets):
        section[offset : offset + weight.nbytes] = weight_bytes(weight)
    return section
