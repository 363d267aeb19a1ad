"""Arithmetic whose edge cases the frameworks share."""

import math

from occ.ir.scalar import Const, Scalar, Tensor, apply, cast, const, equal, select
from occ.ir.semantics import F64, U64
from occ.ops.builder import Builder

_MAX_MULTIPLIED_POWER = 8


def as_float(x: Scalar) -> Scalar:
    return x if x.dtype.kind == "f" else cast(x, F64)


def to_whole(rounding: str, x: Scalar) -> Scalar:
    """`rounding` is "floor", "ceil", "trunc" or "roundeven". An integer stays as it is."""
    return apply(rounding, x) if x.dtype.kind == "f" else x


def shift(x: Scalar, count: Scalar, *, left: bool) -> Scalar:
    """A count that is negative or past the width shifts every bit out."""
    width = 8 * x.dtype.itemsize
    emptied = 0 if left or x.dtype.kind == "u" else x >> (width - 1)
    return select((count >= 0) & (count < width), x << count if left else x >> count, emptied)


def power(x: Scalar, y: Scalar) -> Scalar:
    """As C's `pow`, or `_integer_power` of two integers. Constant exponents need no logarithm."""
    if isinstance(y, Const) and (simple := _simple_power(x, float(y.value))) is not None:
        return simple
    if x.dtype.kind != "f" and y.dtype.kind != "f":
        return _integer_power(x, y)
    dtype = x.dtype if x.dtype.kind == "f" and y.dtype.itemsize <= x.dtype.itemsize else F64
    return apply("powf", cast(x, dtype), cast(y, dtype))


def powers(build: Builder, base: Tensor, exponent: Tensor) -> Tensor:
    """The two broadcast against each other."""
    fixed = build.item(exponent, "the exponent") if exponent.size == 1 else None
    return build.map(
        lambda x, y: power(x, fixed if isinstance(fixed, Const) else y), base, exponent
    )


def magnitude_power(x: Scalar, exponent: float) -> Scalar:
    """For a float that is not negative, as in a norm."""
    return {0.5: apply("sqrt", x), 1: x, 2: x * x}.get(exponent, apply("powf", x, exponent))


def _simple_power(x: Scalar, exponent: float) -> Scalar | None:
    is_float = x.dtype.kind == "f"
    if exponent < 0:
        simple = _simple_power(x, -exponent) if is_float and exponent >= -1 else None
        return None if simple is None else 1 / simple
    if exponent == 0.5 and is_float:
        return select(equal(x, -math.inf), math.inf, abs(apply("sqrt", x)))
    if exponent.is_integer() and exponent <= _MAX_MULTIPLIED_POWER:
        return math.prod([x] * int(exponent), start=const(1, x.dtype))
    return None


def _integer_power(x: Scalar, y: Scalar) -> Scalar:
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
