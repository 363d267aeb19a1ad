"""The gamma and error functions' relatives. Each computes in float64, whatever it is given."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from occ.ir.scalar import Operand, Scalar, apply, cast, const, equal, select
from occ.ir.semantics import F64

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # the even ones, from 2
_SHIFT = 10  # an argument is raised past this, where asymptotic series have all their digits
_ROOT_PI = math.sqrt(math.pi)


def in_float64(function: Callable[..., Scalar]) -> Callable[..., Scalar]:
    @wraps(function)
    def widened(*operands: Scalar, **options: Any) -> Scalar:
        return cast(function(*(cast(x, F64) for x in operands), **options), operands[0].dtype)

    return widened


def series(x: Scalar, coefficients: Sequence[Operand]) -> Scalar:
    """Lowest power first."""
    value = cast(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value


def _log(x: Scalar) -> Scalar:
    return apply("log", x)


def _is_pole(x: Scalar) -> Scalar:
    return (x <= 0) & equal(apply("floor", x), x)


def _half_turns(x: Scalar) -> Scalar:
    """pi x, less whole half turns, which is exact before the product."""
    return math.pi * (x - apply("roundeven", x))


@in_float64
def lgamma(x: Scalar) -> Scalar:
    z = select(x < 0.5, 1 - x, x)
    far = select(z < _SHIFT, z + _SHIFT, z)
    skipped = select(z < _SHIFT, math.prod((z + k for k in range(1, _SHIFT)), start=z), 1)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    found = (far - 0.5) * (_log(far) - 1) + (math.log(2 * math.pi) - 1) / 2
    found += series(1 / (far * far), terms) / far - _log(skipped)
    found = select(equal(z, 1) | equal(z, 2), 0, found)
    reflected = math.log(math.pi) - _log(abs(apply("sin", _half_turns(x)))) - found
    reflected = select(abs(x) < 1e-18, -_log(abs(x)), reflected)  # pi x may be subnormal
    return select(_is_pole(x), math.inf, select(x < 0.5, reflected, found))


@in_float64
def digamma(x: Scalar) -> Scalar:
    z = select(x < 0, 1 - x, x)
    inverse = 1 / (z + _SHIFT)
    terms = [0.0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    found = _log(z + _SHIFT) - inverse / 2 - series(inverse * inverse, terms)
    found -= sum((1 / (z + k) for k in range(1, _SHIFT)), 1 / z)
    reflected = select(_is_pole(x), math.nan, found - math.pi / apply("tan", _half_turns(x)))
    return select(x < 0, reflected, found)


def _zeta_of_positive(s: Scalar, q: Scalar) -> Scalar:
    """By Euler and Maclaurin's formula."""
    far = q + _SHIFT
    term, rest = s / (2 * far), far / (s - 1) + 0.5
    for k, number in enumerate(_BERNOULLI, 1):
        rest += number * term
        term *= (s + (2 * k - 1)) * (s + 2 * k) / (far * far * ((2 * k + 1) * (2 * k + 2)))
    last = apply("powf", far, -s)
    start = select(equal(last, 0), 0, last * rest)
    return sum((apply("powf", q + k, -s) for k in reversed(range(_SHIFT))), start)


@in_float64
def zeta(s: Scalar, q: Scalar) -> Scalar:
    """Hurwitz's. Below 0, where `s` must be whole, the negative terms are two more such sums."""
    part = select(q > 0, q, q - apply("floor", q))
    found = _zeta_of_positive(s, part)
    negative = _zeta_of_positive(s, 1 - part) - _zeta_of_positive(s, 1 - q)
    found += select(q < 0, apply("powf", const(-1, F64), s) * negative, 0)
    return select(s < 1, math.nan, select(equal(s, 1) | _is_pole(q), math.inf, found))


@in_float64
def polygamma(x: Scalar, *, order: int) -> Scalar:
    if order == 0:
        return digamma(x)
    if order > 1:
        factor = (-1) ** (order + 1) * math.prod(map(float, range(1, min(order, 200) + 1)))
        return factor * zeta(const(order + 1, F64), x)
    found = _zeta_of_positive(const(2, F64), select(x < 0.5, 1 - x, x))
    ratio = math.pi / apply("sin", math.pi * x)
    return select(x < 0.5, ratio * ratio - found, found)


def _far_erfcx(x: Scalar) -> Scalar:
    terms = [(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(14)]
    return series(0.5 / (x * x), terms) / _ROOT_PI / x


@in_float64
def erfcx(x: Scalar) -> Scalar:
    """exp(x^2) erfc(x), whose factors overflow and vanish long before it does."""
    return select(x > _SHIFT, _far_erfcx(x), apply("exp", x * x) * apply("erfc", x))


@in_float64
def log_ndtr(x: Scalar) -> Scalar:
    t = x * math.sqrt(0.5)
    return select(x < -1, _log(erfcx(-t) / 2) - t * t, apply("log1p", -apply("erfc", t) / 2))


def _inverse_erf(size: Scalar, rest: Scalar) -> Scalar:
    """Of `size`, which is 1 - `rest`. Winitzki's formula gives a start for Halley's steps."""
    is_small, a = size < 0.5, 0.147
    gap = select(is_small, apply("log1p", -size * size), _log(rest * (2 - rest)))
    middle = 2 / (math.pi * a) + gap / 2
    y = apply("sqrt", apply("sqrt", middle * middle - gap / a) - middle)
    y = select(size < 1e-3, size * (_ROOT_PI / 2), y)
    for _ in range(4):
        error = select(is_small, apply("erf", y) - size, rest - apply("erfc", y))
        # Far out, erfc is subnormal, and its slope's inverse overflows.
        far = apply("exp", _log(rest) + y * y) - _far_erfcx(y)
        step = select(y > _SHIFT, far, error * apply("exp", y * y)) * (_ROOT_PI / 2)
        y -= step / (1 + y * step)
    return select(equal(rest, 0), math.inf, y)


@in_float64
def erfinv(x: Scalar) -> Scalar:
    return apply("copysign", _inverse_erf(abs(x), 1 - abs(x)), x)


@in_float64
def ndtri(p: Scalar) -> Scalar:
    size = math.sqrt(2) * _inverse_erf(abs(2 * p - 1), 2 * apply("min", p, 1 - p))
    return select(p < 0.5, -size, size)


@in_float64
def chebyshev(x: Scalar, degree: Scalar, *, kind: str) -> Scalar:
    """Of the kind t, u, v or w. A negative degree gives 0."""
    n, size = apply("trunc", degree), abs(x)
    is_inside = size < 1
    angle = select(is_inside, apply("acos", size), apply("acosh", size))

    def ratio(function: str, shift: float) -> Scalar:
        def at(y: Scalar) -> Scalar:
            return select(is_inside, apply(function, y), apply(f"{function}h", y))

        at_one = (n + shift) / shift if function == "sin" else 1
        return select(equal(size, 1), at_one, at((n + shift) * angle) / at(shift * angle))

    forms = {"t": ("cos", 0.0), "u": ("sin", 1.0), "v": ("cos", 0.5), "w": ("sin", 0.5)}
    mirrored = ratio(*forms[{"v": "w", "w": "v"}.get(kind, kind)])
    mirrored = select(equal(apply("rem", n, 2), 0), mirrored, -mirrored)
    found = select(x < 0, mirrored, ratio(*forms[kind]))
    found = select(equal(x, 0), apply("roundeven", found), found)
    return select(n > 0, found, cast(equal(n, 0), F64))
