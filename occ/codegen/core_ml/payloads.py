"""Spells a payload as operations on whole tensors."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from occ.abi.element_types import FLOAT16
from occ.codegen.core_ml.idioms import simplified
from occ.codegen.core_ml.values import Ineligible, Value, make, number, spread
from occ.codegen.core_ml.views import linear, sizes_of, view
from occ.ir import index
from occ.ir.conversions import Conversion
from occ.ir.index import Dim
from occ.ir.patterns import padding_of
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, IndexValue, Load, Op, Scalar, Tensor, all_of, is_op, walk, within
from occ.ir.semantics import BOOL, F32
from occ.ops import activations
from occ.targets.neural_engine import LARGEST, SMALLEST

Source = Callable[[Tensor], Value]

_UNARY = {name: name for name in ("exp", "tanh", "erf", "sqrt", "abs", "floor", "ceil")}
_BINARY = {"add": "add", "sub": "sub", "mul": "mul", "div": "real_div", "powf": "pow"}
_BINARY |= {"max": "maximum", "min": "minimum"}
_TESTS = {"lt": "less", "le": "less_equal", "eq": "equal", "ne": "not_equal"}
_TESTS |= {"and": "logical_and", "or": "logical_or", "xor": "logical_xor"}
# Payloads are interned, so an operator of occ/ops is known by making it again.
_ACTIVATIONS: list[tuple[Callable[[Scalar], Scalar], str, dict[str, str]]] = [
    (activations.relu, "relu", {}),
    (activations.sigmoid, "sigmoid", {}),
    (activations.silu, "silu", {}),
    (activations.softplus, "softplus", {}),
    (activations.gelu, "gelu", {"mode": "EXACT"}),
    (partial(activations.gelu, by_tanh=True), "gelu", {"mode": "TANH_APPROXIMATION"}),
]
_MAX_ACTIVATION_PARTS = 64


def unrounded(x: Scalar) -> Scalar:
    """Everything is float16 here anyway."""
    is_rounding = isinstance(x, Conversion) and x.op == "round" and x.type is FLOAT16
    return unrounded(x.args[0]) if is_rounding else x


def whole(source: Source, x: Scalar, axes: Sequence[Dim]) -> Value:
    """The payload at every step of the loops. A bool is 0 or 1."""
    if (found := _padded(source, x, axes) or _joined(source, x, axes)) is None:
        found = _Lowering(source, axes).as_number(x)
    return spread(found, sizes_of(axes))


def _padded(source: Source, x: Scalar, axes: Sequence[Dim]) -> Value | None:
    if not (parts := padding_of(x)) or len(parts[1].indices) != len(axes):
        return None
    condition, load, fill = parts
    starts = [n for axis, place in zip(axes, load.indices) if isinstance(n := axis - place, int)]
    is_shift = len(starts) == len(axes)
    if not is_shift or condition is not all_of(list(map(within, load.indices, load.tensor.shape))):
        return None
    inside, sizes = source(load.tensor), sizes_of(axes)
    margins = [n for a, own, size in zip(starts, inside.shape, sizes) for n in (a, size - own - a)]
    if min(margins) < 0:
        return None
    value = number(float(fill.value))
    return make("pad", sizes, x=inside, pad=margins, mode="constant", constant_val=value)


def _joined(source: Source, x: Scalar, axes: Sequence[Dim]) -> Value | None:
    """A concatenation is a choice between two stretches of one loop."""
    if not is_op(x, "when") or not is_op(test := x.args[0], "lt"):
        return None
    place, end = test.args
    found = linear(place.indices[0]) if isinstance(place, IndexValue) else None
    if not found or not isinstance(end, Const) or list(found[1].values()) != [1]:
        return None
    (axis,), cut = found[1], int(end.value) - found[0]
    position, parts = axes.index(axis), list[Value]()
    for side, start, size in (x.args[1], 0, cut), (x.args[2], cut, axis.extent - cut):
        own = [*axes[:position], index.var(axis.position, size), *axes[position + 1 :]]
        part = whole(source, Rewriter([(axis, own[position] + start)])(side), own)
        parts += part["values"] if part.op == "concat" and part["axis"] == position else [part]
    return make("concat", sizes_of(axes), values=tuple(parts), axis=position, interleave=False)


class _Lowering:
    def __init__(self, source: Source, axes: Sequence[Dim]) -> None:
        self._source, self._axes = source, axes
        self._known: dict[Scalar, Value] = {}

    def as_number(self, x: Scalar) -> Value:
        if isinstance(x, Load):
            return view(self._source(x.tensor), x, self._axes)
        value = self._of(x)
        return make("cast", value.shape, x=value, dtype="fp16") if value.is_bool else value

    def _of(self, x: Scalar) -> Value:
        if x not in self._known:
            self._known[x] = self._lower(unrounded(x))
        return self._known[x]

    def _lower(self, x: Scalar) -> Value:
        if x.dtype not in (F32, BOOL):
            raise Ineligible(f"it computes with {'integers' if x.dtype.kind != 'f' else x.dtype}")
        if isinstance(x, Const):
            return (
                _test("greater", number(float(x.value)), number(0.5))
                if x.dtype == BOOL
                else number(float(x.value))
            )
        if isinstance(x, Load):
            value = self.as_number(x)
            if x.dtype == F32:
                return value
            return value["x"] if value.op == "cast" else _test("greater", value, number(0.5))
        assert isinstance(x, Op)
        if x.dtype == F32 and (found := self._activation(x)):
            return found
        if x.op == "cast" and x.args[0].dtype == BOOL:
            return self.as_number(x.args[0])
        return _operation(x.op, [self._of(operand) for operand in x.args])

    def _activation(self, x: Op) -> Value | None:
        parts = [part for part in walk(x) if part.dtype == F32 and part.loads]
        for function, name, parameters in _ACTIVATIONS:
            for operand in parts[-_MAX_ACTIVATION_PARTS:-1]:
                if function(operand) is x:
                    return make(name, (value := self._of(operand)).shape, x=value, **parameters)
        return None


def _shape_of(*values: Value) -> tuple[int, ...]:
    return np.broadcast_shapes(*(value.shape for value in values))


def _test(name: str, x: Value, y: Value) -> Value:
    return Value(name, _shape_of(x, y), {"x": x, "y": y}, is_bool=True)


def _operation(op: str, values: Sequence[Value]) -> Value:
    shape = _shape_of(*values)
    if op in ("mul", "div"):
        for size in (abs(x.number) for x in values if x.number and math.isfinite(x.number)):
            if not SMALLEST <= size <= LARGEST:
                raise Ineligible("it has a factor that float16 cannot hold")
    if op in ("select", "when") and not values[1].is_bool:
        return make("select", shape, cond=values[0], a=values[1], b=values[2])
    if op == "neg":
        return make("mul", shape, x=values[0], y=number(-1))
    if op == "log":
        return make("log", shape, x=values[0], epsilon=number(0))
    if op == "log1p":
        return _operation("log", [_operation("add", [values[0], number(1)])])
    if op == "fma":
        return _operation("add", [_operation("mul", values[:2]), values[2]])
    if op in _UNARY:
        return make(_UNARY[op], shape, x=values[0])
    if op in _BINARY:
        return simplified(make(_BINARY[op], shape, x=values[0], y=values[1]))
    if op in _TESTS and _TESTS[op].startswith("logical") == values[0].is_bool:
        return _test(_TESTS[op], *values)
    raise Ineligible(f"the Neural Engine has no {op}")
