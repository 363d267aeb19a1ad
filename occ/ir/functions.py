"""Functions that the graph has no operation for, right for every argument."""

import math

from occ.ir.scalar import Scalar, apply, cast, const, equal, select
from occ.ir.semantics import F64, U64


def _is_rounded_up(rest: Scalar, b: Scalar) -> Scalar:
    """Whether a division by `b` that left `rest` gave more than the floor."""
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def remainder(a: Scalar, b: Scalar) -> Scalar:
    """It has the divisor's sign, unless it is zero."""
    rest = apply("rem", a, b)
    return select(_is_rounded_up(rest, b), rest + b, rest)


def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    """Python's `//`. A float quotient is that of the exact values, and not the rounded one."""
    rest = apply("rem", a, b)
    excess = cast(_is_rounded_up(rest, b), a.dtype)
    if a.dtype.kind != "f":
        return a / b - excess
    nearly_whole = (a - rest) / b - excess
    floor = apply("floor", nearly_whole)
    whole = select(nearly_whole - floor > 0.5, floor + 1, floor)
    return select(equal(b, 0), a / b, apply("copysign", whole, a / b))


def integer_power(x: Scalar, y: Scalar) -> Scalar:
    """Wraps in the type of `x`. A negative exponent gives the quotient, rounded toward zero.

    Modulo 2^n, the powers of an odd number repeat every 2^n, and those of an even one end in 0.
    So only the exponent's low n bits take part in the squaring.
    """
    width, bits = 8 * x.dtype.itemsize, cast(y, U64)
    result: Scalar = const(1, x.dtype)
    square = x
    for bit in range(min(width, 8 * y.dtype.itemsize)):
        result = select(equal(bits & (1 << bit), 0), result, result * square)
        square = square * square
    vanishes = (equal(x & 1, 0) & (bits >= width)) | ((y < 0) & apply("ne", abs(x), 1))
    return select(vanishes, 0, result)


def hypot(a: Scalar, b: Scalar) -> Scalar:
    """Squares in float64, after scaling by a power of two where those could overflow or vanish."""
    x, y = abs(cast(a, F64)), abs(cast(b, F64))
    scale: Scalar = const(1, F64)
    if a.dtype == F64:
        larger = apply("max", x, y)
        scale = select(larger > 2.0**500, 2.0**-600, select(larger < 2.0**-400, 2.0**600, scale))
    length = apply("sqrt", (x * scale) * (x * scale) + (y * scale) * (y * scale)) / scale
    return cast(select(equal(x, math.inf) | equal(y, math.inf), math.inf, length), a.dtype)
