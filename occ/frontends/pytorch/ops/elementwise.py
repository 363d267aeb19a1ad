"""Arithmetic, comparisons and activations."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT, Call, fixed
from occ.frontends.pytorch.promotion import promoted, rounded, working_type
from occ.frontends.pytorch.registry import aten
from occ.ir.functions import floor_divide, remainder
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import BOOL, F64, INEXACT
from occ.ops.activations import (
    clamp,
    elu,
    gelu,
    hard_sigmoid,
    hard_swish,
    leaky_relu,
    mish,
    relu,
    sigmoid,
    silu,
    softplus,
)
from occ.ops.arithmetic import hypot, power, powers, shift, to_whole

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


def _register(names: str, lowering: Callable[..., Tensor]) -> None:
    """`name.*` stands for the overloads on tensors and on numbers."""
    for name in names.split():
        aten(*{name.replace("*", kind) for kind in ("Tensor", "Scalar")})(lowering)


def _elementwise(names: str, body: Body) -> None:
    _register(names, lambda call, *xs: mapped(call, body, *xs))


def _binary(names: str, body: Body, is_scaling: bool = False) -> None:
    """Both operands are rounded to one type, but a single factor or divisor keeps its digits."""

    def lower(call: Call, a: Any, b: Any, *options: Any) -> Tensor:
        type_ = working_type(call, a, b)
        is_kept = is_scaling and (not isinstance(b, Tensor) or b.size == 1)
        a, b = rounded(call, a, type_), b if is_kept else rounded(call, b, type_)
        return mapped(call, body, a, b, *options, dtype=type_.held)

    _register(names, lower)


def _predicate(names: str, body: Body) -> None:
    def lower(call: Call, *xs: Any) -> Tensor:
        type_ = promoted(call, *xs)
        return mapped(call, body, *(rounded(call, x, type_) for x in xs), dtype=type_.held)

    _register(names, lower)


def _logical(op: str, a: Scalar, b: Scalar) -> Scalar:
    return apply(op, cast(a, BOOL), cast(b, BOOL))


def _divide(a: Scalar, b: Scalar, rounding: str | None = None) -> Scalar:
    if rounding == "floor":
        return floor_divide(a, b)
    return to_whole("trunc", a / b) if rounding else a / b


def _clamp(x: Scalar, low: Scalar | None, high: Scalar | None = None) -> Scalar:
    x = x if low is None else apply("max", x, low)
    return x if high is None else apply("min", x, high)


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
    _elementwise(_name, partial(to_whole, _name))
for _name in ("and", "or", "xor"):
    _elementwise(f"bitwise_{_name}.* __{_name}__.*", partial(apply, _name))
    _predicate(f"logical_{_name}", partial(_logical, _name))
for _name in ("lt", "le", "gt", "ge"):
    _predicate(f"{_name}.*", getattr(operator, _name))

_predicate("eq.*", equal)
_predicate("ne.*", partial(apply, "ne"))
_predicate("isnan", lambda x: ~equal(x, x))
_predicate("isinf", _is_infinite)
_predicate("isfinite", lambda x: equal(x, x) & ~_is_infinite(x))
_predicate("signbit prims.signbit", lambda x: apply("copysign", 1, cast(x, F64)) < 0)
_predicate("logical_not", lambda x: ~cast(x, BOOL))
_elementwise("bitwise_not", operator.invert)
for _side in ("left", "right"):
    _names = f"bitwise_{_side}_shift.Tensor bitwise_{_side}_shift.Tensor_Scalar"
    _elementwise(f"{_names} __{_side[0]}shift__.*", partial(shift, left=_side == "left"))
_binary("add.*", lambda a, b, alpha: a + b * alpha)
_binary("sub.*", lambda a, b, alpha: a - b * alpha)
_binary("rsub.*", lambda a, b, alpha: b - a * alpha)
_binary("mul.*", operator.mul, is_scaling=True)
_binary("div.* div.*_mode", _divide, is_scaling=True)
_binary("floor_divide floor_divide.Scalar", floor_divide, is_scaling=True)
_binary("remainder.* remainder.Scalar_Tensor", remainder)
_binary("fmod.*", partial(apply, "rem"))
_elementwise("neg", operator.neg)
_elementwise("abs", abs)
_elementwise("sign sgn", lambda x: select(x > 0, 1, select(x < 0, -1, cast(0, x.dtype))))
_elementwise("square", lambda x: x * x)
_elementwise("reciprocal", lambda x: 1 / x)
_elementwise("rsqrt", lambda x: 1 / apply("sqrt", x))
_elementwise("round", partial(to_whole, "roundeven"))
_elementwise("exp2", lambda x: apply("powf", 2, x))
_binary("hypot", hypot)
_binary("atan2", partial(apply, "atan2"))
_elementwise("copysign.*", partial(apply, "copysign"))
_binary("maximum max.other clamp_min clamp_min.Tensor", partial(apply, "max"))
_binary("minimum min.other clamp_max clamp_max.Tensor", partial(apply, "min"))
_elementwise("fmax", lambda a, b: select((a < b) | ~equal(a, a), b, a))
_elementwise("fmin", lambda a, b: select((a > b) | ~equal(a, a), b, a))
_elementwise("clamp clamp.Tensor clip hardtanh", _clamp)

_elementwise("relu", relu)
_elementwise("relu6", lambda x: clamp(x, 0, 6))
_elementwise("leaky_relu", leaky_relu)
_elementwise("sigmoid", sigmoid)
_elementwise("log_sigmoid", lambda x: -softplus(-x))
_elementwise("silu", silu)
_elementwise("mish", mish)
_elementwise("gelu", lambda x, approximate: gelu(x, by_tanh=approximate != "none"))
_elementwise("elu", _elu)
_elementwise("hardsigmoid", hard_sigmoid)
_elementwise("hardswish", hard_swish)
_elementwise("softplus", lambda x, beta, top: select(x * beta > top, x, softplus(x * beta) / beta))


@aten("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")
def where(call: Call, condition: Tensor, a: Any, b: Any) -> Tensor:
    return call.build.map(select, call.tensor(condition, BOOL), call.tensor(a), call.tensor(b))


@aten("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return where(call, mask, value, x)


@aten("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def raised(call: Call, base: Any, exponent: Any) -> Tensor:
    if call.dtype == BOOL:
        raise OccError("booleans have no powers")
    if call.dtype.kind != "f":
        return mapped(call, power, base, exponent)
    if isinstance(exponent, float) and exponent == 0.5:
        return mapped(call, partial(apply, "sqrt"), base)
    if isinstance(exponent, float) and exponent == -0.5:
        return mapped(call, lambda x: 1 / apply("sqrt", x), base)
    type_ = working_type(call, base, exponent)
    operands = (call.tensor(rounded(call, x, type_), type_.held) for x in (base, exponent))
    return powers(call.build, *operands)


@aten("round.decimals")
def round_decimals(call: Call, x: Tensor, decimals: int) -> Tensor:
    def to_unit(x: Scalar, unit: Scalar) -> Scalar:
        if decimals < 0:
            return apply("roundeven", x / unit) * unit
        return apply("roundeven", x * unit) / unit

    return mapped(call, to_unit, x, 10.0 ** abs(decimals))


@aten("rrelu")
def randomised_relu(call: Call, x: Tensor, low: float, high: float, trains: bool, _: Any) -> Tensor:
    if trains:
        raise OccError("its slope is random in training mode", TRAINING_HINT)
    return mapped(call, lambda x: leaky_relu(x, (low + high) / 2), x)
