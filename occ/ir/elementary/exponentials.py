"""Exponentials and logarithms, tanh and erf.

The polynomials have their lowest power first. Those of float32 are minimax fits of the relative
error over the stated ranges, and those of float64 are Taylor's series.
"""

import math
from collections.abc import Callable, Sequence

from occ.ir.elementary.formats import DOUBLE, LN2, SINGLE, format_of, split
from occ.ir.scalar import Operand, Scalar, apply, as_scalar, bitcast, cast, equal, select
from occ.ir.semantics import F32, F64, I32, U32

# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2
EXP = {
    F32: (0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.0013882519),
    F64: tuple(1 / math.factorial(k) for k in range(2, 14)),
}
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
_LN2 = {F32: split(LN2, 9, 2), F64: split(LN2, 32, 2)}


def fma(a: Operand, b: Operand, c: Operand) -> Scalar:
    return apply("fma", a, b, c)


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    value = as_scalar(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        value = fma(value, x, coefficient)
    return value


def negligible(x: Scalar) -> float:
    """From here on, exp(-x) is lost beside 1."""
    return 20.0 if x.dtype == F32 else 40.0


def reduced(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """For x = n ln(2) + r: bits that end in n + bias, and r."""
    form, (high, low) = format_of(x), _LN2[x.dtype]
    shifted = fma(x, math.log2(math.e), form.rounder + bias)
    n = shifted - (form.rounder + bias)
    return bitcast(shifted, form.unsigned), fma(n, -low, fma(n, -high, x))


def exp(x: Scalar) -> Scalar:
    """At the lower clamp a half of 2^n is 0, which spares masked scores a slow underflow."""
    low, high = (-176.0, 89.0) if x.dtype == F32 else (-1418.0, 710.0)
    biased, r = reduced(apply("min", apply("max", x, low), high), 2 * format_of(x).bias)
    return scaled(small_exp(r), biased)


def small_exp(r: Scalar) -> Scalar:
    return polynomial(r, (1.0, 1.0, *EXP[r.dtype]))


def scaled(x: Scalar, biased: Scalar) -> Scalar:
    """2^n x, where `biased` ends in n and twice the bias.

    2^n comes in two halves, so that overflow and subnormal results round as they should.
    """
    form, half = format_of(x), biased >> 1
    return x * form.power_of_two(half) * form.power_of_two(biased - half)


def exp_of_nonpositive(x: Scalar) -> Scalar:
    """Gives 0 for most subnormal results, which would slow down every product that they enter."""
    biased, r = reduced(apply("max", x, -88.0), SINGLE.bias)
    return small_exp(r) * SINGLE.power_of_two(biased)


def _expm1(x: Scalar) -> Scalar:
    biased, r = reduced(x, (form := format_of(x)).bias)
    scale = form.power_of_two(biased)
    return fma(fma(r * r, polynomial(r, EXP[x.dtype]), r), scale, scale - 1.0)


def tanh(x: Scalar) -> Scalar:
    """t / (t + 2) for t = exp(2|x|) - 1, which does not cancel near 0."""
    size = apply("min", abs(x), negligible(x) / 2)
    t = _expm1(size + size)
    return apply("copysign", t / (t + 2.0), x)


def erf(x: Scalar) -> Scalar:
    """Of a float32 only."""
    size, rounder = apply("min", abs(x), 4.0), SINGLE.rounder + SINGLE.bias
    near = fma(polynomial(size * size, _ERF_NEAR), size, size)
    exponent = polynomial(size, _ERF_FAR)
    shifted = exponent + rounder
    rest = polynomial(exponent - (shifted - rounder), (1.0, *_EXP2))
    far = fma(-rest, SINGLE.power_of_two(bitcast(shifted, U32)), 1.0)
    return apply("copysign", select(size > _ERF_SPLIT, far, near), x)


def exponent_and_fraction(x: Scalar) -> tuple[Scalar, Scalar]:
    """x = 2^n (1 + f), with the split chosen so that f is small on both sides of 1."""
    form = format_of(x)
    is_subnormal, width = x < 2.0 ** (1 - form.bias), form.mantissa_bits
    bits = bitcast(select(is_subnormal, x * 2.0**width, x), form.signed)
    exponent = (bits - bitcast(as_scalar(math.sqrt(0.5), x.dtype), form.signed)) >> width
    f = bitcast(bits - (exponent << width), x.dtype) - 1.0
    n = cast(cast(exponent, I32), x.dtype)
    return n - select(is_subnormal, as_scalar(width, x.dtype), 0.0), f


def logarithm(x: Scalar, of_parts: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    special = select(equal(x, 0.0), as_scalar(-math.inf, x.dtype), select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), of_parts(*exponent_and_fraction(x)), special)


def _log_less_fraction(f: Scalar) -> tuple[Scalar, Scalar]:
    """Two factors of log(1 + f) - f."""
    if format_of(f) is not DOUBLE:
        return f * f, polynomial(f, _LOG)
    s = f / (f + 2.0)
    return s, fma(s * s, polynomial(s * s, [2 / k for k in range(3, 23, 2)]), -f)


def log(x: Scalar) -> Scalar:
    high, low = _LN2[x.dtype]
    return logarithm(x, lambda n, f: fma(n, high, fma(*_log_less_fraction(f), fma(n, low, f))))


def log2(x: Scalar) -> Scalar:
    """Exact at the powers of two, where f is 0."""
    return logarithm(x, lambda n, f: fma(fma(*_log_less_fraction(f), f), math.log2(math.e), n))


def expm1(x: Scalar) -> Scalar:
    limit = negligible(x)
    small = _expm1(apply("min", apply("max", x, -limit), limit))
    return apply("copysign", select(x > limit, exp(x), small), x)


def log1p(x: Scalar) -> Scalar:
    """The quotient makes up for what 1 + x has rounded away."""
    u, limit = x + 1.0, 2.0 ** (format_of(x).mantissa_bits + 1)
    rest = select((u > 0.0) & (u < limit), (x - (u - 1.0)) / u, 0.0)
    return select(equal(u, 1.0), x, log(u) + rest)
