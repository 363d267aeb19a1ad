"""Exponentials and logarithms, tanh and erf.

The polynomials are minimax fits of the relative error over the stated ranges, lowest power first.
"""

import math
from collections.abc import Callable, Sequence

from occ.ir.scalar import Operand, Scalar, apply, as_scalar, bitcast, cast, equal, select
from occ.ir.semantics import F32, I32, U32

# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2
EXP = (0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.0013882519)
# (2^r - 1) / r for |r| <= 1/2
_EXP2 = (0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273)
# (log(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2)
_LOG = (
    *(-0.499999881, 0.333333254, -0.250015825, 0.200019747, -0.166090801),
    *(0.141818121, -0.132429898, 0.129045144, -0.0762186795),
)
# erf(x) / x - 1 in powers of x^2 up to _ERF_SPLIT, and log2(1 - erf(x)) from there to 4
_ERF_NEAR = (0.128379151, -0.376125515, 0.112824552, -0.0267914664, 0.005032185, -0.000620327191)
_ERF_FAR = (
    *(-0.000192701511, -1.62726784, -0.918617606, -0.150512815),
    *(0.0323455594, -0.00446124049, 0.000289976888),
)
_ERF_SPLIT = 0.875

# The high part has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2**23
BIAS, _MANTISSA_BITS = 127, 23


def fma(a: Operand, b: Operand, c: Operand) -> Scalar:
    return apply("fma", a, b, c)


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    value = as_scalar(coefficients[-1], F32)
    for coefficient in reversed(coefficients[:-1]):
        value = fma(value, x, coefficient)
    return value


def power_of_two(biased: Scalar) -> Scalar:
    return bitcast(biased << _MANTISSA_BITS, F32)


def reduced(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """For x = n ln(2) + r: bits that end in n + bias, and r."""
    shifted = fma(x, math.log2(math.e), _ROUNDER + bias)
    n = shifted - (_ROUNDER + bias)
    return bitcast(shifted, U32), fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))


def exp(x: Scalar) -> Scalar:
    """2^n comes in two halves, so that overflow and subnormal results round as they should.

    At the lower clamp a half is exactly 0, which spares masked scores a slow underflow.
    """
    return scaled_exp(*reduced(apply("min", apply("max", x, -176.0), 89.0), 2 * BIAS))


def scaled_exp(biased: Scalar, r: Scalar) -> Scalar:
    """2^n exp(r), where `biased` ends in n and twice the bias."""
    half = biased >> 1
    return polynomial(r, (1.0, 1.0, *EXP)) * power_of_two(half) * power_of_two(biased - half)


def exp_of_nonpositive(x: Scalar) -> Scalar:
    """Gives 0 for most subnormal results, which would slow down every product that they enter."""
    biased, r = reduced(apply("max", x, -88.0), BIAS)
    return polynomial(r, (1.0, 1.0, *EXP)) * power_of_two(biased)


def _expm1(x: Scalar) -> Scalar:
    biased, r = reduced(x, BIAS)
    scale = power_of_two(biased)
    return fma(fma(r * r, polynomial(r, EXP), r), scale, scale - 1.0)


def tanh(x: Scalar) -> Scalar:
    """t / (t + 2) for t = exp(2|x|) - 1, which does not cancel near 0."""
    size = apply("min", abs(x), 10.0)
    t = _expm1(size + size)
    return apply("copysign", t / (t + 2.0), x)


def erf(x: Scalar) -> Scalar:
    size = apply("min", abs(x), 4.0)
    near = fma(polynomial(size * size, _ERF_NEAR), size, size)
    exponent = polynomial(size, _ERF_FAR)
    shifted = exponent + (_ROUNDER + BIAS)
    rest = polynomial(exponent - (shifted - (_ROUNDER + BIAS)), (1.0, *_EXP2))
    far = fma(-rest, power_of_two(bitcast(shifted, U32)), 1.0)
    return apply("copysign", select(size > _ERF_SPLIT, far, near), x)


def exponent_and_fraction(x: Scalar) -> tuple[Scalar, Scalar]:
    """x = 2^n (1 + f), with the split chosen so that f is small on both sides of 1."""
    is_subnormal = x < 2.0**-126
    bits = bitcast(select(is_subnormal, x * 2.0**_MANTISSA_BITS, x), I32)
    exponent = (bits - bitcast(as_scalar(math.sqrt(0.5), F32), I32)) >> _MANTISSA_BITS
    f = bitcast(bits - (exponent << _MANTISSA_BITS), F32) - 1.0
    return cast(exponent, F32) - select(is_subnormal, as_scalar(_MANTISSA_BITS, F32), 0.0), f


def logarithm(x: Scalar, of_parts: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    special = select(equal(x, 0.0), as_scalar(-math.inf, F32), select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), of_parts(*exponent_and_fraction(x)), special)


def log(x: Scalar) -> Scalar:
    def of_parts(n: Scalar, f: Scalar) -> Scalar:
        return fma(n, _LN2_HIGH, fma(f * f, polynomial(f, _LOG), fma(n, _LN2_LOW, f)))

    return logarithm(x, of_parts)


def log2(x: Scalar) -> Scalar:
    """Exact at the powers of two, where f is 0."""

    def of_parts(n: Scalar, f: Scalar) -> Scalar:
        return fma(fma(f * f, polynomial(f, _LOG), f), math.log2(math.e), n)

    return logarithm(x, of_parts)


def expm1(x: Scalar) -> Scalar:
    small = _expm1(apply("min", apply("max", x, -20.0), 20.0))
    return apply("copysign", select(x > 20.0, exp(x), small), x)


def log1p(x: Scalar) -> Scalar:
    """The quotient makes up for what 1 + x has rounded away."""
    u = x + 1.0
    rest = select((u > 0.0) & (u < 2.0**24), (x - (u - 1.0)) / u, 0.0)
    return select(equal(u, 1.0), x, log(u) + rest)
