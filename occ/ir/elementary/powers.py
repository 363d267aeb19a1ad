"""Powers. pow and log10 need a logarithm to more bits than a float32 has, so it is a sum of two."""

import math

import numpy as np

from occ.ir.elementary.exponentials import (
    BIAS,
    exponent_and_fraction,
    logarithm,
    polynomial,
    scaled_exp,
)
from occ.ir.index import Dim, maximum
from occ.ir.scalar import Scalar, apply, as_scalar, bitcast, cast, equal, from_index, select
from occ.ir.semantics import F32, I32, U32

Pair = tuple[Scalar, Scalar]


def _halves(x: Scalar) -> Pair:
    """Of 12 bits each, so that the product of two is exact."""
    high = bitcast(bitcast(x, U32) & 0xFFFFF000, F32)
    return high, x - high


def _product(a: Scalar, b: Scalar) -> Pair:
    """The rounded product, and what it lacks."""
    (a1, a2), (b1, b2), rounded = _halves(a), _halves(b), a * b
    return rounded, a1 * b1 - rounded + a1 * b2 + a2 * b1 + a2 * b2


def _sum(larger: Scalar, smaller: Scalar) -> Pair:
    rounded = larger + smaller
    return rounded, smaller - (rounded - larger)


def _times(pair: Pair, number: float) -> Pair:
    high = float(np.float32(number))
    rounded, rest = _product(pair[0], as_scalar(high, F32))
    return _sum(rounded, rest + pair[0] * (number - high) + pair[1] * high)


def _log2(n: Scalar, f: Scalar) -> Pair:
    """log(1 + f) is 2 (s + s^3 / 3 + s^5 / 5 ...), for s = f / (2 + f)."""
    divisor, divisor_rest = _sum(as_scalar(2.0, F32), f)
    s = f / divisor
    back, back_rest = _product(s, divisor)
    s_rest = (f - back - back_rest - s * divisor_rest) / divisor
    square = s * s
    series = s * square * polynomial(square, [1 / k for k in range(3, 13, 2)])
    high, low = _times(_sum(s, series + s_rest * (square + 1.0)), 2 / math.log(2))
    total, rest = _sum(n, high)
    return _sum(total, rest + low)


def headroom(count: Dim, dtype: np.dtype) -> Scalar:
    """The largest power of two that is at most 1 / `count`."""
    doubled = bitcast(cast(from_index(maximum(2 * count - 1, 1)), F32), U32)
    return cast(1 / bitcast(doubled & 0x7F800000, F32), dtype)


def log10(x: Scalar) -> Scalar:
    """Exact at the powers of ten."""
    return logarithm(x, lambda n, f: _times(_log2(n, f), math.log10(2))[0])


def powf(x: Scalar, y: Scalar) -> Scalar:
    size = abs(x)
    high, low = _log2(*exponent_and_fraction(size))
    high = select(equal(size, 0.0), -math.inf, select(size < math.inf, high, size))
    power, rest = _product(bounded := apply("max", apply("min", y, 2.0**100), -(2.0**100)), high)
    rest = select(abs(power) < 160.0, rest + bounded * low, 0.0)
    power = apply("max", apply("min", power, 160.0), -160.0)
    whole = apply("roundeven", power)
    biased = bitcast(cast(whole, I32) + 2 * BIAS, U32)
    magnitude = scaled_exp(biased, (power - whole + rest) * math.log(2))

    is_whole, half = equal(apply("floor", y), y), y * 0.5
    is_odd = is_whole & apply("ne", apply("floor", half), half)
    signed = select(is_odd, apply("copysign", magnitude, x), magnitude)
    is_complex = (x < 0.0) & (size < math.inf) & ~is_whole
    return select(equal(y, 0.0) | equal(x, 1.0), 1.0, select(is_complex, math.nan, signed))
