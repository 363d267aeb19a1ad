"""The hyperbolic functions and their inverses, in forms that neither cancel nor overflow early."""

import math

from occ.ir.elementary.exponentials import exp, expm1, log1p, negligible
from occ.ir.elementary.formats import format_of
from occ.ir.scalar import Scalar, apply, select


def _half_exp(x: Scalar) -> Scalar:
    root = exp(x * 0.5)
    return root * 0.5 * root


def sinh(x: Scalar) -> Scalar:
    t = expm1(apply("min", size := abs(x), negligible(x)))
    return apply(
        "copysign", select(size < negligible(x), (t + t / (t + 1.0)) * 0.5, _half_exp(size)), x
    )


def cosh(x: Scalar) -> Scalar:
    e = exp(apply("min", size := abs(x), negligible(x)))
    return select(size < negligible(x), (e + 1.0 / e) * 0.5, _half_exp(size))


def _log1p_or_log_of_twice(near: Scalar, x: Scalar) -> Scalar:
    is_large = x > 2.0 ** (format_of(x).mantissa_bits // 2 + 1)  # x^2 + 1 rounds to x^2
    found = log1p(select(is_large, x - 1.0, near))
    return select(is_large, found + math.log(2), found)


def asinh(x: Scalar) -> Scalar:
    size, square = abs(x), x * x
    near = size + square / (1.0 + apply("sqrt", 1.0 + square))
    return apply("copysign", _log1p_or_log_of_twice(near, size), x)


def acosh(x: Scalar) -> Scalar:
    t = x - 1.0
    return select(x < 1.0, math.nan, _log1p_or_log_of_twice(t + apply("sqrt", t * (t + 2.0)), x))


def atanh(x: Scalar) -> Scalar:
    size = abs(x)
    found = select(size > 1.0, math.nan, log1p((size + size) / (1.0 - size)) * 0.5)
    return apply("copysign", found, x)
