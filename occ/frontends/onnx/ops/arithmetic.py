"""Arithmetic, comparison, logical and bitwise operators."""

import math
from collections.abc import Callable
from functools import partial, reduce

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.encodings import is_nan
from occ.ir.functions import integer_power, remainder
from occ.ir.scalar import Const, Scalar, Tensor, apply, cast, const, equal, less, select
from occ.ir.semantics import F64

_MAX_MULTIPLIED_POWER = 8
_MAX_CHAIN = 16  # more operands than this combine as a tree, which keeps the payload shallow


def elementwise(name: str, body: Callable[..., Scalar], since: int = 1) -> None:
    """Registers an operator with no attributes, whose inputs broadcast."""
    operator(name, since=since)(lambda node, *inputs: node.build.map(body, *inputs))


def _in_floats(op: str) -> Callable[[Scalar], Scalar]:
    return lambda x: apply(op, x if x.dtype.kind == "f" else cast(x, F64))


def _folded(op: str) -> Callable[..., Scalar]:
    def fold(*xs: Scalar) -> Scalar:
        if len(xs) <= _MAX_CHAIN:
            return reduce(partial(apply, op), xs)
        return apply(op, fold(*xs[: len(xs) // 2]), fold(*xs[len(xs) // 2 :]))

    return fold


def _sign(x: Scalar) -> Scalar:
    return select(x > 0, 1, select(x < 0, -1, x))


for _name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh"):
    elementwise(_name, _in_floats(_name.lower()))
for _name in ("Ceil", "Erf", "Exp", "Expm1", "Floor", "Log", "Log1p", "Sqrt", "Tan", "Tanh"):
    elementwise(_name, _in_floats(_name.lower()))
for _name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "And", "Or", "Xor"):
    elementwise(_name, _folded(_name.lower()))
for _name in ("And", "Or", "Xor"):
    elementwise(f"Bitwise{_name}", _folded(_name.lower()))

elementwise("Abs", abs)
elementwise("Neg", lambda x: -x)
elementwise("Not", lambda x: ~x)
elementwise("BitwiseNot", lambda x: ~x)
elementwise("Reciprocal", lambda x: 1 / x)
elementwise("Round", _in_floats("roundeven"))
elementwise("Sign", _sign)
elementwise("IsNaN", is_nan)
elementwise("Sum", _folded("add"))
elementwise("Mean", lambda *xs: _folded("add")(*xs) / len(xs))
elementwise("Equal", equal)
elementwise("Less", less)
elementwise("LessOrEqual", lambda a, b: a <= b)
elementwise("Greater", lambda a, b: a > b)
elementwise("GreaterOrEqual", lambda a, b: a >= b)
elementwise("Where", select)


@operator("IsInf")
def is_inf(node: Node, x: Tensor) -> Tensor:
    positive, negative = node.flag("detect_positive"), node.flag("detect_negative")
    return node.build.map(
        lambda x: (equal(x, math.inf) & positive) | (equal(x, -math.inf) & negative), x
    )


@operator("Mod")
def mod(node: Node, a: Tensor, b: Tensor) -> Tensor:
    def floored(a: Scalar, b: Scalar) -> Scalar:
        rest = remainder(a, b)
        return apply("copysign", rest, b) if a.dtype.kind == "f" else rest

    return node.build.map(_folded("rem") if node.flag("fmod") else floored, a, b)


@operator("BitShift")
def bit_shift(node: Node, x: Tensor, count: Tensor) -> Tensor:
    left, width = node.choice("direction", "LEFT", "RIGHT") == "LEFT", 8 * x.dtype.itemsize

    def shift(x: Scalar, count: Scalar) -> Scalar:
        emptied = 0 if left or x.dtype.kind == "u" else x >> (width - 1)
        return select((count >= 0) & (count < width), x << count if left else x >> count, emptied)

    return node.build.map(shift, x, count)


@operator("Pow")
def power(node: Node, base: Tensor, exponent: Tensor) -> Tensor:
    fixed = node.build.item(exponent, "the exponent") if exponent.size == 1 else None

    def body(x: Scalar, y: Scalar) -> Scalar:
        if (
            isinstance(fixed, Const)
            and (simple := _simple_power(x, float(fixed.value))) is not None
        ):
            return simple
        if x.dtype.kind != "f" and y.dtype.kind != "f":
            return integer_power(x, y)
        dtype = x.dtype if x.dtype.kind == "f" and y.dtype.itemsize <= x.dtype.itemsize else F64
        return apply("powf", cast(x, dtype), cast(y, dtype))

    return node.build.map(body, base, exponent)


def _simple_power(x: Scalar, exponent: float) -> Scalar | None:
    is_float = x.dtype.kind == "f"
    if exponent < 0:
        simple = _simple_power(x, -exponent) if is_float and exponent >= -1 else None
        return None if simple is None else 1 / simple
    if exponent == 0.5 and is_float:
        return select(equal(x, -math.inf), math.inf, abs(apply("sqrt", x)))
    if exponent.is_integer() and exponent <= _MAX_MULTIPLIED_POWER:
        return _folded("mul")(const(1, x.dtype), *[x] * int(exponent))
    return None
