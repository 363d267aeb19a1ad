"""Activation functions, on one element."""

import math

from occ.ir.scalar import Operand, Scalar, apply, equal, select


def clamp(x: Scalar, low: Operand, high: Operand) -> Scalar:
    return apply("min", apply("max", x, low), high)


def relu(x: Scalar) -> Scalar:
    return apply("max", x, 0)


def leaky_relu(x: Scalar, slope: Operand) -> Scalar:
    return select(x < 0, x * slope, x)


def tanh(x: Scalar) -> Scalar:
    return apply("tanh", x)


def sigmoid(x: Scalar) -> Scalar:
    """exp(-|x|) cannot overflow, and the quotient keeps its precision in both tails."""
    small = apply("exp", -abs(x))
    return select(x < 0, small, 1) / (1 + small)


def silu(x: Scalar, alpha: float = 1) -> Scalar:
    return x * sigmoid(x * alpha)


def hard_sigmoid(x: Scalar, alpha: float = 1 / 6, beta: float = 0.5) -> Scalar:
    return clamp(x * alpha + beta, 0, 1)


def hard_swish(x: Scalar) -> Scalar:
    return x * hard_sigmoid(x)


def softsign(x: Scalar) -> Scalar:
    return x / (1 + abs(x))


def softplus(x: Scalar) -> Scalar:
    return relu(x) + _log1p(apply("exp", -abs(x)))


def mish(x: Scalar) -> Scalar:
    return x * apply("tanh", softplus(x))


def elu(x: Scalar, alpha: Operand, width: float = 1) -> Scalar:
    """`alpha * (exp(x / width) - 1)` where `x` is negative."""
    curve = _expm1(x / width) if width > 0 else apply("expm1", x / width)
    return select(x < 0, alpha * curve, x)


def gelu(x: Scalar, *, by_tanh: bool = False) -> Scalar:
    if by_tanh:
        return 0.5 * x * (1 + apply("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5)))


def _log1p(x: Scalar) -> Scalar:
    """For x in [0, 1], from the vector logarithm: the quotient undoes the rounding of 1 + x."""
    rounded = 1 + x
    return select(equal(rounded, 1), x, apply("log", rounded) * (x / (rounded - 1)))


def _expm1(x: Scalar) -> Scalar:
    """For x <= 0, from the vector tanh, which does not cancel near 0."""
    half = apply("tanh", x * 0.5)
    return 2 * half / (1 - half)
