"""Arithmetic, comparison, logical and bitwise operators."""

import math
from collections.abc import Callable
from functools import partial, reduce

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.encodings import is_nan
from occ.ir.functions import remainder
from occ.ir.scalar import Scalar, Tensor, apply, equal, less, select
from occ.ops.arithmetic import as_float, powers, shift

_MAX_CHAIN = 16  # more operands than this combine as a tree, which keeps the payload shallow


def elementwise(name: str, body: Callable[..., Scalar], *attributes: str, domain: str = "") -> None:
    """Registers an operator whose inputs broadcast. `body` gets their elements, then attributes."""

    @operator(name, domain=domain)
    def lower(node: Node, *inputs: Tensor) -> Tensor:
        values = list(map(node.real, attributes))
        return node.build.map(lambda *elements: body(*elements, *values), *inputs)


def _in_floats(op: str) -> Callable[[Scalar], Scalar]:
    return lambda x: apply(op, as_float(x))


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
    left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return node.build.map(partial(shift, left=left), x, count)


operator("Pow")(lambda node, base, exponent: powers(node.build, base, exponent))
