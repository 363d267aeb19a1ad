"""Creates the types, constants and operations of the `torch` dialect from PyTorch's objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from occ.errors import OccError
from occ.frontends.pytorch.complex_values import part_type
from occ.frontends.pytorch.element_types import spelling_of
from occ.ir import mlir
from occ.ir.mlir import Operation, Type, Value, ir
from occ.ir.torch_dialect import TensorType

_NUMBERS = {
    "bool": (bool, torch.SymBool),
    "int": (int, torch.SymInt),
    "float": (float, torch.SymFloat),
}
_TESTS = ("eq", "ne", "lt", "le", "gt", "ge", "__and__", "__or__", "__not__")

# The numbers that PyTorch's enumerations have in its schemas.
_ENUMERATED: dict[Any, int] = {torch.uint8: 0, torch.int8: 1, torch.int16: 2, torch.int32: 3}
_ENUMERATED |= {torch.int64: 4, torch.float16: 5, torch.float32: 6, torch.float64: 7}
_ENUMERATED |= {torch.complex64: 9, torch.complex128: 10}
_ENUMERATED |= {torch.bool: 11, torch.bfloat16: 15, torch.float8_e5m2: 23, torch.float8_e4m3fn: 24}
_ENUMERATED |= {torch.float8_e5m2fnuz: 25, torch.float8_e4m3fnuz: 26, torch.uint16: 27}
_ENUMERATED |= {torch.uint32: 28, torch.uint64: 29, torch.strided: 0, torch.contiguous_format: 0}
_ENUMERATED |= {torch.preserve_format: 1, torch.channels_last: 2, torch.channels_last_3d: 3}


def number_type(x: Any) -> str | None:
    return next((name for name, kinds in _NUMBERS.items() if isinstance(x, kinds)), None)


def fixed_size(size: int | torch.SymInt) -> int | None:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else None


def memory_order(traced: Any) -> list[int]:
    """The axes from outermost to innermost. Those that repeat or have one element stay in place."""
    given = traced.stride() if isinstance(traced, torch.Tensor) else ()
    strides = [stride if isinstance(stride, int) else stride.node.hint for stride in given]
    if None in strides:
        return list(range(len(strides)))
    moved = [k for k, stride in enumerate(strides) if stride and fixed_size(traced.shape[k]) != 1]
    ranked = iter(sorted(moved, key=lambda k: -strides[k]))
    return [next(ranked) if k in moved else k for k in range(len(strides))]


def type_of(x: Any) -> Type:
    if isinstance(x, torch.Tensor) and x.layout == torch.strided:
        return Type.parse(str(TensorType(tuple(map(fixed_size, x.shape)), spelling_of(x.dtype))))
    if x is not None and not number_type(x):
        raise OccError(f"a {getattr(x, 'layout', type(x).__name__)} value is not supported")
    return Type.parse(f"!torch.{number_type(x) or 'none'}")


def edge_type(type_: Type) -> Type:
    """At a model's edges, a complex tensor has a last axis for its two parts."""
    part = part_type(TensorType.of(type_))
    return Type.parse(str(replace(part, shape=(*part.shape, 2)))) if part else type_


def from_edge(value: Value, traced: Any) -> Value:
    is_real = value.type == (type_ := type_of(traced))
    return value if is_real else create("aten.view_as_complex", [value], [type_]).result


def to_edge(value: Value) -> Value:
    is_real = value.type == (type_ := edge_type(value.type))
    return value if is_real else create("aten.view_as_real", [value], [type_]).result


def constant(x: Any) -> Value:
    if isinstance(x, str | torch.device):
        kind, type_ = ("str", "str") if isinstance(x, str) else ("device", "Device")
        text = ir.StringAttr.get(str(x))
        return mlir.value(f"torch.constant.{kind}", [], Type.parse(f"!torch.{type_}"), value=text)
    if isinstance(x, torch.dtype | torch.layout | torch.memory_format):
        if x not in _ENUMERATED:
            raise OccError(f"{x} is not supported")
        x = _ENUMERATED[x]
    if isinstance(x, complex):
        parts = [constant(x.real), constant(x.imag)]
        return create("prim.complex", parts, [Type.parse("!torch.number")]).result
    type_ = type_of(x)
    if x is None:
        return mlir.value("torch.constant.none", [], type_)
    attribute = {bool: ir.BoolAttr.get, float: ir.FloatAttr.get_f64}.get(type(x), mlir.i64_attr)
    return mlir.value(f"torch.constant.{number_type(x)}", [], type_, value=attribute(x))


def listed(items: Sequence[Value], formal: Any) -> Value:
    """`formal` is the parameter's type in the schema."""
    spelt = str(formal)
    if "Tensor" in spelt:
        element = "optional<vtensor>" if "Optional[Tensor]" in spelt else "vtensor"
    else:
        kinds = {str(item.type).removeprefix("!torch.") for item in items} or {"int"}
        element = kinds.pop() if len(kinds) == 1 else "number"
    return mlir.value("torch.prim.ListConstruct", items, Type.parse(f"!torch.list<{element}>"))


def create(name: str, operands: Sequence[Value], results: Sequence[Type]) -> Operation:
    """What the dialect has no operation for, on such operands, is a `torch.operator`."""
    is_on_number = len(operands) > 1 and not TensorType.of(operands[1].type)
    for spelling in (name, name.replace(".Tensor", ".Scalar") if is_on_number else name):
        if ir.Context.current.is_registered_operation(f"torch.{spelling}"):
            op = mlir.create(f"torch.{spelling}", operands, results)
            try:
                op.verify()
                return op
            except ir.MLIRError:
                op.erase()
    return mlir.create("torch.operator", operands, results, name=ir.StringAttr.get(f"torch.{name}"))


def number_operation(name: str, operands: Sequence[Value], result: Type | None = None) -> Value:
    """An operation of `numbers`, or "size"."""
    kinds = {str(x.type).removeprefix("!torch.") for x in operands}
    kind = "float" if "float" in kinds else "bool" if kinds == {"bool"} else "int"
    if result is None:
        is_float = name in ("div", "sqrt", "Float") or kind == "float"
        is_whole = name in ("Int", "floor", "ceil", "round") or not is_float
        result = type_of(True if name in _TESTS else 0 if is_whole else 0.0)
    return create(f"aten.{name}.{kind}", operands, [result]).result
