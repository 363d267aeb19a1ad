"""All that occ takes from PyTorch's private modules, which any release may change.

The `torch` extra is bounded at the version that these have been tested with. Each name is imported
on first use, since Dynamo and Inductor take seconds to load.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from occ.errors import OccError

# The names in each module. `a=b` is known here as `a`.
_MODULES = {
    "torch._C": "DispatchKey has_kernel=_dispatch_has_kernel set_grad_enabled=_set_grad_enabled",
    "torch._decomp": "core_aten_decompositions decomposition_table",
    "torch._dynamo.backends.common": "aot_autograd",
    "torch._export.converter": "TS2EPConverter",
    "torch._export.serde": "schema serialize",
    "torch._export.serde.union": "SchemaUnion=_Union",
    "torch._export.utils": "shape_env_of=_get_shape_env_from_gm",
    "torch._guards": "TracingContext tracing",
    "torch._inductor": "inductor_config=config list_mode_options list_options",
    "torch._ops": "HigherOrderOperator OpOverload",
    "torch._subclasses": "FakeTensorMode",
    "torch.ao.quantization.fx": "quantized_operators=_decomposed",
    "torch.export": "export_patches=_patches",
    "torch.export._unlift": "input_guards=_get_input_guards_for_graph",
    "torch.fx.experimental": "shape_config=_config",
    "torch.utils": "pytree=_pytree",
    "torch.utils._sympy": "size_functions=functions",
    "torch.utils._sympy.numbers": "int_oo",
    "torch.utils._sympy.printers": "PythonPrinter",
    "torch.utils._sympy.value_ranges": "ValueRanges bound_sympy",
}
HOMES = {
    entry.partition("=")[0]: f"{module}.{entry.rpartition('=')[2]}"
    for module, entries in _MODULES.items()
    for entry in entries.split()
}


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(name)
    try:
        return pkgutil.resolve_name(HOMES[name])
    except (AttributeError, ImportError):
        message = f"occ needs {HOMES[name]}, which PyTorch {torch.__version__} does not have"
        raise OccError(message, "pip install 'opencompiler[torch]'") from None


def schema_of(operator: Any) -> Any:
    return operator._schema


def guards_code(program: torch.export.ExportedProgram) -> list[str]:
    return program._guards_code


def base_of(x: torch.Tensor) -> torch.Tensor:
    return x if x._base is None else x._base


def storage_id(x: torch.Tensor) -> int:
    return x.untyped_storage()._cdata


def write_count(x: torch.Tensor) -> int:
    return 0 if x.is_inference() else x._version


def anchoring_stack_traces(functions: set) -> Any:
    """Has export note the lines of those functions."""
    return replaced(torch.fx.proxy, "_STACK_TRACE_ANCHORS", functions)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
