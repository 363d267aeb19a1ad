"""Operations on complex numbers, in terms of their parts."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from occ.errors import OccError
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import LOWERINGS
from occ.frontends.stablehlo.values import Complex, Value, flattened, is_complex, parts
from occ.ir import mlir
from occ.ir.encodings import is_nan
from occ.ir.index import Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, const, equal, select

Pair = tuple[Scalar, Scalar]


def _multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _divide(a: Pair, b: Pair) -> Pair:
    """Smith's way, which squares nothing. Zeros and infinities give their limits, as in C."""
    is_tall = abs(b[0]) < abs(b[1])
    ratio = select(is_tall, b[0], b[1]) / select(is_tall, b[1], b[0])
    c, d = select(is_tall, ratio, 1), select(is_tall, 1, ratio)
    real, imag = (part / (b[0] * c + b[1] * d) for part in _multiply(a, (c, -d)))
    is_lost, unbounded = is_nan(real) & is_nan(imag), apply("copysign", math.inf, b[0])
    limits = (
        (equal(b[0], 0) & equal(b[1], 0), a, unbounded),
        (_is_infinite(a) & _is_finite(b), _multiply(_direction(a), (b[0], -b[1])), math.inf),
        (_is_finite(a) & _is_infinite(b), _multiply(a, _direction((b[0], -b[1]))), 0),
    )
    for applies, (x, y), size in reversed(limits):
        real = select(is_lost & applies, x * size, real)
        imag = select(is_lost & applies, y * size, imag)
    return real, imag


def _is_finite(z: Pair) -> Scalar:
    return (abs(z[0]) < math.inf) & (abs(z[1]) < math.inf)


def _is_infinite(z: Pair) -> Scalar:
    return equal(abs(z[0]), math.inf) | equal(abs(z[1]), math.inf)


def _direction(z: Pair) -> Pair:
    """Of an infinite number: each part is 1 if it is infinite and else 0, with its sign."""
    real, imag = (apply("copysign", cast(equal(abs(x), math.inf), x.dtype), x) for x in z)
    return real, imag


def _sign(z: Pair) -> Pair:
    size = _modulus(z)
    return select(equal(size, 0), 0, z[0] / size), select(equal(size, 0), 0, z[1] / size)


def _modulus(z: Pair) -> Scalar:
    large, small = (apply(op, abs(z[0]), abs(z[1])) for op in ("max", "min"))
    ratio = select(equal(large, small), 1, small / large)
    return large * apply("sqrt", 1 + ratio * ratio)


def _exponential(z: Pair) -> Pair:
    size = apply("exp", z[0])
    return size * apply("cos", z[1]), select(equal(z[1], 0), z[1], size * apply("sin", z[1]))


def _logarithm(z: Pair) -> Pair:
    return apply("log", _modulus(z)), apply("atan2", z[1], z[0])


def _square_root(z: Pair) -> Pair:
    large = apply("sqrt", (_modulus(z) + abs(z[0])) * 0.5)
    small = select(equal(large, 0), 0, abs(z[1]) / (2 * large))
    is_left = z[0] < 0
    return select(is_left, small, large), apply("copysign", select(is_left, large, small), z[1])


def _power(a: Pair, b: Pair) -> Pair:
    size, angle = _multiply(b, _logarithm(a))
    is_real = (a[0] > 0) & equal(a[1], 0) & equal(b[1], 0)
    real, imag = _exponential((size, select(is_real, 0, angle)))
    is_zero, is_one = equal(a[0], 0) & equal(a[1], 0), equal(b[0], 0) & equal(b[1], 0)
    at_zero = select(b[0] > 0, 0, select(equal(b[0], 0), const(1, real.dtype), math.nan))
    return select(is_one, 1, select(is_zero, at_zero, real)), select(is_zero | is_one, 0, imag)


# Each takes pairs, in which a real operand has an imaginary part of zero.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": _modulus,
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "complex": lambda a, b: (a[0], b[0]),
    "convert": lambda z: z,
    "divide": _divide,
    "exponential": _exponential,
    "imag": lambda z: z[1],
    "log": _logarithm,
    "multiply": _multiply,
    "negate": lambda z: (-z[0], -z[1]),
    "power": _power,
    "real": lambda z: z[0],
    "select": lambda c, a, b: (select(c[0], a[0], b[0]), select(c[0], a[1], b[1])),
    "sign": _sign,
    "sqrt": _square_root,
    "subtract": lambda a, b: (a[0] - b[0], a[1] - b[1]),
}


def lower_complex(op: Op, operands: Sequence[Value]) -> Any:
    if op.name == "compare" and (direction := op.choice("comparison_direction")) in ("EQ", "NE"):
        return _elementwise(op, partial(_compare, direction), operands)
    if op.name in _FORMULAS:
        return _elementwise(op, _FORMULAS[op.name], operands)
    lowering = LOWERINGS.get(op.name)
    if lowering and lowering.on_complex == "whole":
        return lowering.function(op, *operands)
    if lowering and lowering.on_complex == "product":
        return _product(op, lowering.function, *operands)
    is_linear = all(inner.name.endswith((".add", ".return")) for inner in mlir.walk(op.mlir))
    if lowering and lowering.on_complex == "parts" and is_linear and len(op.mlir.results) == 1:
        real, imag = (lowering.function(op, *(parts(x)[k] for x in operands)) for k in (0, -1))
        return Complex(*(x[0] if isinstance(x, Sequence) else x for x in (real, imag)))
    raise OccError("it is not supported on complex numbers")


def _compare(direction: str, a: Pair, b: Pair) -> Scalar:
    is_same = equal(a[0], b[0]) & equal(a[1], b[1])
    return is_same if direction == "EQ" else ~is_same


def _elementwise(op: Op, formula: Callable[..., Any], operands: Sequence[Value]) -> Value:
    shape = op.context.common_shape(*flattened(operands))

    def pair(x: Value, i: Shape) -> Pair:
        real, *imag = (op.context.element(part, i) for part in parts(x))
        return real, imag[0] if imag else const(0, real.dtype)

    def element(part: int, i: Shape) -> Scalar:
        result = formula(*(pair(x, i) for x in operands))
        return cast(result[part] if isinstance(result, tuple) else result, op.type.held)

    real = op.build.compute(shape, partial(element, 0))
    if not is_complex(op.mlir.results[0].type):
        return op.converted(real)
    return Complex(real, op.build.compute(shape, partial(element, 1)))


def _product(op: Op, function: Callable[..., Tensor], a: Value, b: Value, *rest: Value) -> Complex:
    if not (isinstance(a, Complex) and isinstance(b, Complex)):
        raise OccError("only one of its operands is complex")
    rr, ri, ir, ii = (function(op, x, y, *rest) for x in parts(a) for y in parts(b))
    return Complex(op.build.map(Scalar.__sub__, rr, ii), op.build.map(Scalar.__add__, ri, ir))
