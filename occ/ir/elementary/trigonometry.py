"""The circular functions and their inverses. The polynomials are minimax fits in powers of x^2."""

import math

from occ.ir.elementary.exponentials import fma, polynomial
from occ.ir.scalar import Scalar, apply, as_scalar, bitcast, cast, equal, select
from occ.ir.semantics import F32, I32, I64, U32, U64

# (sin(r) - r) / r^3 and (cos(r) - 1 + r^2 / 2) / r^4 to pi / 4, and (atan(r) - r) / r^3 to its tan
_SIN = (-0.166666546, 0.00833216076, -0.000195152833)
_COS = (0.0416666457, -0.00138873163, 2.4433157e-05)
_ATAN = (-0.333329486, 0.19977685, -0.138773852, 0.080527037)

_TWO_OVER_PI = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9458EAF7  # times 2^230
_WORDS = [_TWO_OVER_PI >> shift & 0xFFFFFFFF for shift in range(224, -1, -32)]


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


def _quarter_turns(size: Scalar) -> tuple[Scalar, Scalar]:
    """n and r of size = n pi / 2 + r, exactly at any size, by Payne and Hanek's method."""
    bits = bitcast(size, U32)
    mantissa = cast(bits & 0x7FFFFF | 0x800000, U64)
    high, middle, low = (mantissa * word for word in _window((bits >> 23) - 126))
    turns = (high << 32) + middle + (low >> 32)  # with 62 bits after the point
    n = (turns + 2**61) >> 62
    r = cast(cast(turns - (n << 62), I64), F32) * (math.pi / 2**63)
    is_small = size < math.pi / 4
    r = select(is_small, size, select(size < math.inf, r, math.nan))
    return select(is_small, 0, cast(n, U32)), r


def _sine(n: Scalar, r: Scalar) -> Scalar:
    square = r * r
    odd = fma(r * square, polynomial(square, _SIN), r)
    even = fma(square, polynomial(square, (-0.5, *_COS)), 1.0)
    found = select(equal(n & 1, 0), odd, even)
    return select(equal(n & 2, 0), found, -found)


def _is_negative(x: Scalar) -> Scalar:
    return bitcast(x, I32) < 0


def sin(x: Scalar) -> Scalar:
    found = _sine(*_quarter_turns(abs(x)))
    return select(_is_negative(x), -found, found)


def cos(x: Scalar) -> Scalar:
    n, r = _quarter_turns(abs(x))
    return _sine(n + 1, r)


def tan(x: Scalar) -> Scalar:
    return sin(x) / cos(x)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    a, b = abs(y), abs(x)
    ratio = apply("min", a, b) / apply("max", a, b)
    ratio = select(equal(a, b), cast(a > 0.0, F32), ratio)  # two zeros, or two infinities
    is_far = ratio > math.tan(math.pi / 8)
    r = select(is_far, (ratio - 1.0) / (ratio + 1.0), ratio)
    angle = fma(r * r * r, polynomial(r * r, _ATAN), r)
    angle = select(is_far, angle + math.pi / 4, angle)
    angle = select(a > b, math.pi / 2 - angle, angle)
    return apply("copysign", select(_is_negative(x), math.pi - angle, angle), y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, as_scalar(1.0, F32))


def _other_side(x: Scalar) -> Scalar:
    return select(abs(x) > 1.0, math.nan, apply("sqrt", abs((1.0 - x) * (1.0 + x))))


def asin(x: Scalar) -> Scalar:
    return atan2(x, _other_side(x))


def acos(x: Scalar) -> Scalar:
    return atan2(_other_side(x), x)
