"""Bessel functions of order 0 and 1, from their power series near 0 and asymptotic ones beyond.

Where the two meet they have eight digits or more, which is enough for float32 alone.
"""

import math
from itertools import accumulate

import numpy as np

from occ.ir.scalar import Scalar, apply, equal, select
from occ.ops.special import in_float64, series

_TERMS, _FAR_TERMS = 36, 18
_FAR, _FAR_FOR_K = 14, 9  # K's series cancels sooner
_HARMONIC = [0.0, *accumulate(1 / k for k in range(1, _TERMS + 1))]


def _near(x: Scalar, order: int, sign: int, is_second: bool = False) -> Scalar:
    """J with a sign of -1, and I with 1. The second kinds' series has the digamma function too."""
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]
    if is_second:
        digammas = (_HARMONIC[k] + _HARMONIC[k + order] - 2 * np.euler_gamma for k in range(_TERMS))
        terms = [term * digamma / 2 for term, digamma in zip(terms, digammas)]
    found = series(sign * x * x / 4, terms)
    return found * x / 2 if order else found


def _second_kind(x: Scalar, order: int, sign: int) -> Scalar:
    """Y over 2 / pi with a sign of -1, and K times (-1)^(order + 1) with 1."""
    found = apply("log", x / 2) * _near(x, order, sign) - _near(x, order, sign, is_second=True)
    return select(equal(x, 0), sign * math.inf, found + sign / x) if order else found


def _far_terms(order: int) -> list[float]:
    ratios = ((4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _FAR_TERMS))
    return list(accumulate(ratios, lambda a, b: a * b, initial=1.0))


def _waves(x: Scalar, order: int) -> tuple[Scalar, Scalar]:
    """J and Y. The phase is not subtracted from `x`, which would round a large one."""
    terms, step = _far_terms(order), -1 / (x * x)
    p, q = series(step, terms[::2]), series(step, terms[1::2]) / x
    sin, cos = apply("sin", x), apply("cos", x)
    sin, cos = (-sin - cos, sin - cos) if order else (sin - cos, sin + cos)
    size = apply("sqrt", 1 / (math.pi * x))
    return size * (p * cos - q * sin), size * (p * sin + q * cos)


def _with_parity(found: Scalar, x: Scalar, order: int) -> Scalar:
    return select(x < 0, -found, found) if order else found


@in_float64
def bessel_j(x: Scalar, *, order: int) -> Scalar:
    found = select(abs(x) < _FAR, _near(abs(x), order, -1), _waves(abs(x), order)[0])
    return _with_parity(found, x, order)


@in_float64
def bessel_y(x: Scalar, *, order: int) -> Scalar:
    return select(x < _FAR, _second_kind(x, order, -1) * (2 / math.pi), _waves(x, order)[1])


@in_float64
def bessel_i(x: Scalar, *, order: int, is_scaled: bool = False) -> Scalar:
    """Scaled, it is times exp(-|x|)."""
    size = abs(x)
    near = _near(size, order, 1)
    far = series(-1 / size, _far_terms(order)) / apply("sqrt", 2 * math.pi * size)
    near, far = (near * apply("exp", -size), far) if is_scaled else (near, far * apply("exp", size))
    return _with_parity(select(size < _FAR, near, far), x, order)


@in_float64
def bessel_k(x: Scalar, *, order: int, is_scaled: bool = False) -> Scalar:
    """Scaled, it is times exp(x)."""
    near = _second_kind(x, order, 1) * (2 * order - 1)
    far = series(1 / x, _far_terms(order)) * apply("sqrt", math.pi / (2 * x))
    near, far = (near * apply("exp", x), far) if is_scaled else (near, far * apply("exp", -x))
    return select(x < _FAR_FOR_K, near, far)
