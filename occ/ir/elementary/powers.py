"""Powers. pow and log10 need a logarithm to more bits than their type has: a sum of two floats."""

import math
from fractions import Fraction

import numpy as np

from occ.ir.elementary.exponentials import (
    EXP,
    exp,
    exponent_and_fraction,
    log,
    logarithm,
    polynomial,
    scaled,
    small_exp,
)
from occ.ir.elementary.formats import LN2, LN10, format_of
from occ.ir.index import Dim, maximum
from occ.ir.scalar import Scalar, apply, as_scalar, bitcast, cast, equal, from_index, select
from occ.ir.semantics import F32, F64, I32, U32

Pair = tuple[Scalar, Scalar]


def _halves(x: Scalar) -> Pair:
    """So short that the product of two is exact."""
    form = format_of(x)
    low_bits = form.mantissa_bits // 2 + 1
    high = bitcast(bitcast(x, form.unsigned) >> low_bits << low_bits, x.dtype)
    return high, x - high


def _product(a: Scalar, b: Scalar) -> Pair:
    """The rounded product, and what it lacks."""
    (a1, a2), (b1, b2), rounded = _halves(a), _halves(b), a * b
    return rounded, a1 * b1 - rounded + a1 * b2 + a2 * b1 + a2 * b2


def _sum(larger: Scalar, smaller: Scalar) -> Pair:
    rounded = larger + smaller
    return rounded, smaller - (rounded - larger)


def _times(pair: Pair, number: Fraction) -> Pair:
    high = float(pair[0].dtype.type(float(number)))
    rounded, rest = _product(pair[0], as_scalar(high, pair[0].dtype))
    return _sum(rounded, rest + pair[0] * float(number - Fraction(high)) + pair[1] * high)


def _odd_series(s: Scalar, s_rest: Scalar) -> Pair:
    """s + s^3 / 3 + s^5 / 5 ..."""
    square, square_rest = _product(s, s)
    if s.dtype == F32:
        series = s * square * polynomial(square, [1 / k for k in range(3, 13, 2)])
        return _sum(s, series + s_rest * (square + 1.0))
    # An exponent can magnify the error of a float64 by hundreds, so the cube too is a pair.
    cube, cube_rest = _product(square, s)
    third, third_rest = _times((cube, cube_rest + square_rest * s), Fraction(1, 3))
    series = cube * square * polynomial(square, [1 / k for k in range(5, 27, 2)])
    total, rest = _sum(s, third)
    return _sum(total, rest + third_rest + series + s_rest * polynomial(square, [1.0] * 3))


def _log2(n: Scalar, f: Scalar) -> Pair:
    """log(1 + f) is twice the series, for s = f / (2 + f)."""
    divisor, divisor_rest = _sum(as_scalar(2.0, f.dtype), f)
    s = f / divisor
    back, back_rest = _product(s, divisor)
    s_rest = (f - back - back_rest - s * divisor_rest) / divisor
    high, low = _times(_odd_series(s, s_rest), 2 / LN2)
    total, rest = _sum(n, high)
    return _sum(total, rest + low)


def _small_exp2(t: Scalar, rest: Scalar) -> Scalar:
    """That of a float64 is rounded once, so that a power which a float64 holds comes out exact."""
    if t.dtype == F32:
        return small_exp((t + rest) * math.log(2))
    r, r_rest = _times((t, rest), LN2)
    total, lost = _sum(as_scalar(1.0, F64), r)
    return total + (lost + r_rest * total + r * r * polynomial(r, EXP[F64]))


def headroom(count: Dim, dtype: np.dtype) -> Scalar:
    """The largest power of two that is at most 1 / `count`."""
    doubled = bitcast(cast(from_index(maximum(2 * count - 1, 1)), F32), U32)
    return cast(1 / bitcast(doubled & 0x7F800000, F32), dtype)


def log10(x: Scalar) -> Scalar:
    """Exact at the powers of ten."""
    return logarithm(x, lambda n, f: _times(_log2(n, f), LN2 / LN10)[0])


def _bounded(x: Scalar, limit: float) -> Scalar:
    return apply("max", apply("min", x, limit), -limit)


def powf(x: Scalar, y: Scalar) -> Scalar:
    size, form, exponent = abs(x), format_of(x), _bounded(y, 2.0**100)
    high, low = _log2(*exponent_and_fraction(size))
    high = select(equal(size, 0.0), -math.inf, select(size < math.inf, high, size))
    power, rest = _product(exponent, high)
    limit = form.bias + form.mantissa_bits + 10.0  # past the range of the type
    rest = select(abs(power) < limit, rest + exponent * low, 0.0)
    whole = apply("roundeven", power := _bounded(power, limit))
    biased = cast(cast(whole, I32) + 2 * form.bias, form.unsigned)
    return _signed(x, y, scaled(_small_exp2(power - whole, rest), biased))


def powf_through_float64(x: Scalar, y: Scalar) -> Scalar:
    """Of float32s. It is shorter than `powf`, and exact wherever a float32 holds the power."""
    return _signed(x, y, cast(exp(cast(_bounded(y, 2.0**100), F64) * log(cast(abs(x), F64))), F32))


def _signed(x: Scalar, y: Scalar, magnitude: Scalar) -> Scalar:
    is_whole, half = equal(apply("floor", y), y), y * 0.5
    is_odd = is_whole & apply("ne", apply("floor", half), half)
    signed = select(is_odd, apply("copysign", magnitude, x), magnitude)
    is_complex = (x < 0.0) & (abs(x) < math.inf) & ~is_whole
    return select(equal(y, 0.0) | equal(x, 1.0), 1.0, select(is_complex, math.nan, signed))
