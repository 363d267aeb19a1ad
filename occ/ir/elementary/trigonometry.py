"""The circular functions and their inverses.

The polynomials are in powers of x^2: minimax fits for float32, and Taylor's series for float64.
"""

import math
from collections.abc import Callable

from occ.ir.elementary.exponentials import fma, polynomial
from occ.ir.elementary.formats import DOUBLE, TWO_OVER_PI, format_of, split
from occ.ir.scalar import Scalar, apply, as_scalar, bitcast, cast, equal, select
from occ.ir.semantics import F32, F64, I64, U32, U64

Turns = Callable[[Scalar], tuple[Scalar, Scalar]]  # n and r of a size that is n pi / 2 + r

MAX_MODERATE_ANGLE = 2.0**20

# (sin(r) - r) / r^3 and (cos(r) - 1 + r^2 / 2) / r^4 to pi / 4, and (atan(r) - r) / r^3 to its tan
_SIN = {
    F32: (-0.166666546, 0.00833216076, -0.000195152833),
    F64: tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)),
}
_COS = {
    F32: (0.0416666457, -0.00138873163, 2.4433157e-05),
    F64: tuple((-1) ** k / math.factorial(2 * k) for k in range(2, 9)),
}
_ATAN = {
    F32: (-0.333329486, 0.19977685, -0.138773852, 0.080527037),
    F64: tuple((-1) ** k / (2 * k + 1) for k in range(1, 20)),
}

_WORDS = [int(TWO_OVER_PI * 2**230) >> shift & 0xFFFFFFFF for shift in range(224, -1, -32)]


def _window(exponent: Scalar) -> list[Scalar]:
    """The 96 bits of 2 / pi that matter to a float of 2^(exponent - 1): the others give whole
    turns, or too little to count."""

    def word(number: int) -> Scalar:
        found = as_scalar(_WORDS[number], U32)
        for skipped in range(1, 5):
            found = select(exponent >= 32 * skipped, _WORDS[number + skipped], found)
        return found

    shift = exponent & 31
    return [cast(word(k) << shift | word(k + 1) >> 1 >> (31 - shift), U64) for k in range(3)]


def exact_turns(size: Scalar) -> tuple[Scalar, Scalar]:
    """Of any float32, with integers alone, by Payne and Hanek's method."""
    bits = bitcast(size, U32)
    mantissa = cast(bits & 0x7FFFFF | 0x800000, U64)
    high, middle, low = (mantissa * word for word in _window((bits >> 23) - 126))
    turns = (high << 32) + middle + (low >> 32)  # with 62 bits after the point
    n = (turns + 2**61) >> 62
    r = cast(cast(turns - (n << 62), I64), F32) * (math.pi / 2**63)
    is_small = size < math.pi / 4
    r = select(is_small, size, select(size < math.inf, r, math.nan))
    return select(is_small, 0, cast(n, U32)), r


def moderate_turns(size: Scalar) -> tuple[Scalar, Scalar]:
    """Up to `MAX_MODERATE_ANGLE`, in float64, by Cody and Waite's method."""
    r = cast(size, F64)
    shifted = fma(r, 2 / math.pi, DOUBLE.rounder)
    for term in split(1 / TWO_OVER_PI, 32, 2 if size.dtype == F32 else 4):
        r = fma(shifted - DOUBLE.rounder, -term, r)
    return cast(bitcast(shifted, U64), format_of(size).unsigned), cast(r, size.dtype)


def _sine(n: Scalar, r: Scalar) -> Scalar:
    square = r * r
    odd = fma(r * square, polynomial(square, _SIN[r.dtype]), r)
    even = fma(square, polynomial(square, (-0.5, *_COS[r.dtype])), 1.0)
    found = select(equal(n & 1, 0), odd, even)
    return select(equal(n & 2, 0), found, -found)


def _is_negative(x: Scalar) -> Scalar:
    return bitcast(x, format_of(x).signed) < 0


def sin(x: Scalar, turns: Turns = exact_turns) -> Scalar:
    found = _sine(*turns(abs(x)))
    return select(_is_negative(x), -found, found)


def cos(x: Scalar, turns: Turns = exact_turns) -> Scalar:
    n, r = turns(abs(x))
    return _sine(n + 1, r)


def tan(x: Scalar, turns: Turns = exact_turns) -> Scalar:
    return sin(x, turns) / cos(x, turns)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    a, b = abs(y), abs(x)
    ratio = apply("min", a, b) / apply("max", a, b)
    ratio = select(equal(a, b), cast(a > 0.0, a.dtype), ratio)  # two zeros, or two infinities
    is_far = ratio > math.tan(math.pi / 8)
    r = select(is_far, (ratio - 1.0) / (ratio + 1.0), ratio)
    angle = fma(r * r * r, polynomial(r * r, _ATAN[r.dtype]), r)
    angle = select(is_far, angle + math.pi / 4, angle)
    angle = select(a > b, math.pi / 2 - angle, angle)
    return apply("copysign", select(_is_negative(x), math.pi - angle, angle), y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, as_scalar(1.0, x.dtype))


def _other_side(x: Scalar) -> Scalar:
    return select(abs(x) > 1.0, math.nan, apply("sqrt", abs((1.0 - x) * (1.0 + x))))


def asin(x: Scalar) -> Scalar:
    return atan2(x, _other_side(x))


def acos(x: Scalar) -> Scalar:
    return atan2(_other_side(x), x)
