"""Builds PyTorch's records from the JSON of a .pt2 file, and admits only what is plainly data.

PyTorch evaluates some of a record's strings, imports or looks up others, and pastes others into
Python that it runs. So a field that holds text needs a rule here, and one that has none is refused.
"""

import dataclasses
import enum
import keyword
import re
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any

from occ.errors import OccError
from occ.frontends.pytorch import private
from occ.frontends.pytorch.places import frames
from occ.frontends.pytorch.private import SchemaUnion, has_kernel, schema
from occ.frontends.pytorch.size_expressions import is_symbol, parse_size

_OPERATOR = re.compile(r"torch\.ops\.(aten|prims|quantized_decomposed)\.(\w+)\.(\w+)", re.ASCII)
_FUNCTIONS = {
    "_operator": "getitem add sub mul truediv floordiv mod pow neg pos abs lshift rshift "
    "eq ne lt le gt ge and_ or_ not_",
    "math": "trunc floor ceil",
    "torch": "sym_not sym_int sym_float sym_ite sym_max sym_min sym_sum sym_sqrt _sym_sqrt",
    "torch.fx.experimental.symbolic_shapes": "cast_symbool_to_symint_guardless",
    "torch._functorch.predispatch": "lazy_load_decompositions _add_batch_dim _remove_batch_dim "
    "_vmap_increment_nesting _vmap_decrement_nesting",
    "torch.ops.higher_order": "cond while_loop map_impl scan associative_scan "
    "wrap_with_set_grad_enabled wrap_with_autocast",
}
# The parameters of operators whose text is a choice or a message, and no file's name.
_TEXT_PARAMETERS = {"approximate", "assert_msg", "equation", "indexing", "interpolation", "mode"}
_TEXT_PARAMETERS |= {"norm", "ord", "pad_mode", "padding", "padding_side", "reduce", "side"}
_TEXT_PARAMETERS |= {"rounding_mode"}
_TEXT_OF_FUNCTIONS = ("cpu", "cuda", "error")  # autocast's device, and vmap's randomness
_INFINITIES = ("Infinity", "-Infinity", "NaN")


def record(kind: Any, data: Any, place: str) -> Any:
    """`kind` is a type of PyTorch's schema, and `place` names the field that holds `data`."""
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return None if data is None else record(typing.get_args(kind)[0], data, place)
    if typing.get_origin(kind) is list and isinstance(data, list):
        return [record(typing.get_args(kind)[0], item, place) for item in data]
    if typing.get_origin(kind) is dict and isinstance(data, dict):
        items, key = typing.get_args(kind)[1], _TEXTS.get(place)
        if key:
            return {key(name): record(items, item, place) for name, item in data.items()}
    if dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return _filled(kind, data)
    if kind is str and isinstance(data, str) and place in _TEXTS:
        return _TEXTS[place](data)
    if kind is float and (type(data) in (int, float) or data in _INFINITIES):
        return float(data)
    if kind in (int, bool) and isinstance(data, int):
        return data
    if isinstance(kind, enum.EnumType) and type(data) is int:
        return kind(data)
    raise OccError(f"its {place} is {repr(data)[:80]}, which occ does not accept")


def weight_name(name: str) -> str:
    """PyTorch follows a weight's path with `getattr`, and writes it as Python."""
    return ".".join(("model", *map(_escaped, name.split("."))))


def _filled(kind: Any, data: dict[str, Any]) -> Any:
    name, kinds = kind.__name__, _field_kinds(kind)
    fields = {
        key: _FIELDS[place](value) if place in _FIELDS else record(kinds[key], value, place)
        for key, value in data.items()
        if key in kinds and (place := f"{name}.{key}")
    }
    result = kind.create(**fields) if issubclass(kind, SchemaUnion) else kind(**fields)
    if isinstance(result, schema.Node):
        _check_texts(result)
    return result


@cache
def _field_kinds(kind: Any) -> dict[str, Any]:
    kinds = typing.get_type_hints(kind, vars(schema))
    return {field.name: kinds[field.name] for field in dataclasses.fields(kind)}


def _check_texts(node: schema.Node) -> None:
    for operand in node.inputs:
        if operand.arg.type != "as_string":
            continue
        if _OPERATOR.fullmatch(node.target):
            is_plain = operand.name in _TEXT_PARAMETERS
        else:
            is_plain = operand.arg.value in _TEXT_OF_FUNCTIONS
        if not is_plain:
            raise OccError(f"{node.target} with the text '{operand.name}' is not supported")


def _name(text: str) -> str:
    if not re.fullmatch(r"(?!__\w*__$)\w*", text):
        raise OccError(f"{text[:80]!r} is not a name")
    return text


def _escaped(text: str) -> str:
    text = re.sub(r"[^0-9A-Za-z_]|^_(?=_)", lambda c: f"x{ord(c[0]):x}_", text)
    return f"{text}_" if keyword.iskeyword(text) or not text else text


def _symbol(text: str) -> str:
    """A range may be that of an expression, such as `2*s0`."""
    return text if is_symbol(text) else str(parse_size(text))


def _target(text: str) -> str:
    """Operators outside the dispatcher are TorchScript's, and some of those write files."""
    module, _, function = text.rpartition(".")
    if function in _FUNCTIONS.get(module, "").split():
        return text
    if found := _OPERATOR.fullmatch(text):
        name = f"{found[1]}::{found[2]}.{found[3]}".removesuffix(".default")
        if found[1] == "quantized_decomposed":
            _ = private.quantized_operators  # importing them defines them
        if has_kernel(name):
            return text
    raise OccError(f"the operation {text[:80]!r} is not supported")


def _node_metadata(given: dict[str, str]) -> dict[str, str]:
    """Keeps the source lines and the module's path, for messages and profiles."""
    lines = [place for place in frames(given.get("stack_trace", "")) if place[0].isprintable()]
    kept = {"stack_trace": "\n".join(f'File "{file}", line {line}' for file, line in lines)}
    if path := re.fullmatch(r"[^,]*,([\w.]+),.*", given.get("nn_module_stack", "").split(";")[-1]):
        kept["nn_module_stack"] = f"module,{path[1]},torch.nn.Module"
    return kept


_NAMES = ["TensorArgument.name", "TokenArgument.name", "GraphArgument.name", "NamedArgument.name"]
_NAMES += ["SymIntArgument.as_name", "SymFloatArgument.as_name", "SymBoolArgument.as_name"]
_NAMES += ["Graph.tensor_values", "Graph.sym_int_values", "Graph.sym_float_values"]
_NAMES += ["Graph.sym_bool_values", "Graph.custom_obj_values", "Node.name"]
_NAMES += ["InputToConstantInputSpec.name", "UserInputMutationSpec.user_input_name"]
_WEIGHTS = ["InputToParameterSpec.parameter_name", "InputToBufferSpec.buffer_name"]
_WEIGHTS += ["InputToTensorConstantSpec.tensor_constant_name", "PayloadConfig.config"]
_WEIGHTS += ["BufferMutationSpec.buffer_name", "ParameterMutationSpec.parameter_name"]

# What becomes of each string, and of the keys of each dict.
_TEXTS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_NAMES, _name),
    **dict.fromkeys(_WEIGHTS, weight_name),
    "Node.target": _target,
    "SymExpr.expr_str": parse_size,  # PyTorch takes an expression in place of its text
    "ExportedProgram.range_constraints": _symbol,
    "Argument.as_string": str,  # see `_check_texts`
    "ConstantValue.as_string": str,  # PyTorch only stores it, for want of example inputs
    "PayloadMeta.path_name": str,  # only occ reads it
}

# The fields that PyTorch gets a stand-in for.
_FIELDS: dict[str, Callable[[Any], Any]] = {
    "Node.metadata": _node_metadata,
    "Device.type": lambda _: "cpu",
    "Device.index": lambda _: None,
    "GraphModule.module_call_graph": lambda _: [],
    "GraphModule.metadata": lambda _: {},
    "GraphModule.treespec_namedtuple_fields": lambda _: {},
    "ExportedProgram.opset_version": lambda _: {},
    "ExportedProgram.verifiers": lambda _: ["TRAINING"],
    "ExportedProgram.torch_version": lambda _: "",
    "ExportedProgram.guards_code": lambda _: [],
}
