"""Arithmetic, comparisons and activations."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.ops.activations import clamp, elu, relu, sigmoid, softplus
from occ.frontends.pytorch.call import TRAINING_HINT, Call, fixed
from occ.frontends.pytorch.numbers import floor_divide, is_float, remainder
from occ.frontends.pytorch.registry import aten
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import BOOL, F32, F64, I64, INEXACT

Body = Callable[..., Scalar]


def mapped(call: Call, body: Body, *operands: Any, dtype: np.dtype | None = None) -> Tensor:
    """Tensors and numbers reach `body` as `dtype`, by default the result's."""
    common = call.dtype if dtype is None else dtype
    tensors = [x for x in operands if isinstance(x, Tensor)]

    def element(*loaded: Scalar) -> Scalar:
        remaining = iter(loaded)
        values = (next(remaining) if isinstance(x, Tensor) else x for x in operands)
        return body(*(x if x is None or isinstance(x, str) else cast(x, common) for x in values))

    return call.build.map(element, *tensors)


def promoted(*operands: Any) -> np.dtype:
    """The type to compare in. A tensor with axes outranks one without, and that a number."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if floats := [x for x in tensors if x.dtype.kind == "f"]:
        return max(floats, key=lambda x: (x.rank > 0, x.dtype.itemsize)).dtype
    if any(map(is_float, operands)):
        return F32
    is_alike = len(tensors) == len(operands) and len({x.dtype for x in tensors}) == 1
    return tensors[0].dtype if is_alike and tensors[0].dtype != BOOL else I64


def _elementwise(names: str, body: Body, dtype: Callable[..., Any] = lambda *_: None) -> None:
    """`name.*` stands for the overloads on tensors and on numbers."""
    for name in names.split():
        overloads = {name.replace("*", kind) for kind in ("Tensor", "Scalar")}
        aten(*overloads)(lambda call, *xs: mapped(call, body, *xs, dtype=dtype(*xs)))


def _of_floats(op: str) -> Body:
    return lambda x: apply(op, x) if x.dtype.kind == "f" else x


def _divide(a: Scalar, b: Scalar, rounding: str | None = None) -> Scalar:
    if rounding == "floor":
        return floor_divide(a, b)
    return _of_floats("trunc")(a / b) if rounding else a / b


def _clamp(x: Scalar, low: Scalar | None, high: Scalar | None = None) -> Scalar:
    x = x if low is None else apply("max", x, low)
    return x if high is None else apply("min", x, high)


def _gelu(x: Scalar, approximate: str) -> Scalar:
    if approximate == "none":
        return 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5)))
    return 0.5 * x * (1 + apply("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))


def _shift(left: bool, x: Scalar, count: Scalar) -> Scalar:
    width = 8 * x.dtype.itemsize
    emptied = 0 if left or x.dtype.kind == "u" else x >> (width - 1)
    return select((count >= 0) & (count < width), x << count if left else x >> count, emptied)


def _is_infinite(x: Scalar) -> Scalar:
    return equal(abs(x), math.inf) if x.dtype.kind == "f" else cast(False, BOOL)


def _elu(x: Scalar, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Scalar:
    curve = (
        elu(x * input_scale, 1) if fixed(input_scale, "it") > 0 else apply("expm1", x * input_scale)
    )
    return scale * select(x < 0, alpha * curve, x)


for _name in (INEXACT - {"atan2", "fma", "powf"}) | {"sqrt"}:
    _elementwise(f"{_name} prims.{_name}", partial(apply, _name))
for _name in ("floor", "ceil", "trunc"):
    _elementwise(_name, _of_floats(_name))
for _name in ("and", "or", "xor"):
    _elementwise(f"bitwise_{_name}.* __{_name}__.*", partial(apply, _name))
    _elementwise(f"logical_{_name}", partial(apply, _name), lambda *_: BOOL)
for _name in ("lt", "le", "gt", "ge"):
    _elementwise(f"{_name}.*", getattr(operator, _name), promoted)

_elementwise("eq.*", equal, promoted)
_elementwise("ne.*", partial(apply, "ne"), promoted)
_elementwise("isnan", lambda x: ~equal(x, x), promoted)
_elementwise("isinf", _is_infinite, promoted)
_elementwise("isfinite", lambda x: equal(x, x) & ~_is_infinite(x), promoted)
_elementwise("signbit prims.signbit", lambda x: apply("copysign", 1, x) < 0, lambda _: F64)
_elementwise("logical_not", operator.invert, lambda _: BOOL)
_elementwise("bitwise_not", operator.invert)
_elementwise(
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.*", partial(_shift, True)
)
_elementwise(
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.*",
    partial(_shift, False),
)

_elementwise("add.*", lambda a, b, alpha: a + b * alpha)
_elementwise("sub.*", lambda a, b, alpha: a - b * alpha)
_elementwise("rsub.*", lambda a, b, alpha: b - a * alpha)
_elementwise("mul.*", operator.mul)
_elementwise("div.* div.*_mode", _divide)
_elementwise("floor_divide floor_divide.Scalar", floor_divide)
_elementwise("remainder.* remainder.Scalar_Tensor", remainder)
_elementwise("fmod.*", partial(apply, "rem"))
_elementwise("neg", operator.neg)
_elementwise("abs", abs)
_elementwise("sign sgn", lambda x: select(x > 0, 1, select(x < 0, -1, cast(0, x.dtype))))
_elementwise("square", lambda x: x * x)
_elementwise("reciprocal", lambda x: 1 / x)
_elementwise("rsqrt", lambda x: 1 / apply("sqrt", x))
_elementwise("round", _of_floats("roundeven"))
_elementwise("log2", lambda x: apply("log", x) / math.log(2))
_elementwise("log10", lambda x: apply("log", x) / math.log(10))
_elementwise("exp2", lambda x: apply("powf", 2, x))
_elementwise("erfc", lambda x: 1 - apply("erf", x), lambda _: F64)
_elementwise("hypot", lambda a, b: apply("sqrt", a * a + b * b), lambda *_: F64)
_elementwise("atan2", partial(apply, "atan2"))
_elementwise("copysign.*", partial(apply, "copysign"))
_elementwise("maximum max.other clamp_min clamp_min.Tensor", partial(apply, "max"))
_elementwise("minimum min.other clamp_max clamp_max.Tensor", partial(apply, "min"))
_elementwise("fmax", lambda a, b: select((a < b) | ~equal(a, a), b, a))
_elementwise("fmin", lambda a, b: select((a > b) | ~equal(a, a), b, a))
_elementwise("clamp clamp.Tensor clip hardtanh", _clamp)

_elementwise("relu", relu)
_elementwise("relu6", lambda x: clamp(x, 0, 6))
_elementwise("leaky_relu", lambda x, slope: select(x < 0, x * slope, x))
_elementwise("sigmoid", sigmoid)
_elementwise("log_sigmoid", lambda x: -softplus(-x))
_elementwise("silu", lambda x: x * sigmoid(x))
_elementwise("mish", lambda x: x * apply("tanh", softplus(x)))
_elementwise("gelu", _gelu)
_elementwise("elu", _elu)
_elementwise("hardsigmoid", lambda x: clamp(x * (1 / 6) + 0.5, 0, 1))
_elementwise("hardswish", lambda x: x * clamp(x * (1 / 6) + 0.5, 0, 1))
_elementwise("softplus", lambda x, beta, top: select(x * beta > top, x, softplus(x * beta) / beta))


@aten("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")
def where(call: Call, condition: Tensor, a: Any, b: Any) -> Tensor:
    return call.build.map(select, call.tensor(condition, BOOL), call.tensor(a), call.tensor(b))


@aten("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return where(call, mask, value, x)


@aten("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def power(call: Call, base: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, float) and exponent == -0.5:
        return mapped(call, lambda x: 1 / apply("sqrt", x), base)
    if call.dtype == BOOL:
        raise OccError("booleans have no powers")
    dtype = call.dtype if call.dtype.kind == "f" else I64
    return call.onnx("Pow", call.tensor(base, dtype), call.tensor(exponent, dtype))[0]


@aten("round.decimals")
def round_decimals(call: Call, x: Tensor, decimals: int) -> Tensor:
    def rounded(x: Scalar, unit: Scalar) -> Scalar:
        if decimals < 0:
            return apply("roundeven", x / unit) * unit
        return apply("roundeven", x * unit) / unit

    return mapped(call, rounded, x, 10.0 ** abs(decimals))


@aten("rrelu")
def randomised_relu(call: Call, x: Tensor, low: float, high: float, trains: bool, _: Any) -> Tensor:
    if trains:
        raise OccError("its slope is random in training mode", TRAINING_HINT)
    return mapped(call, lambda x: select(x < 0, x * ((low + high) / 2), x), x)
