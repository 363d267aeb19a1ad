"""Activation functions."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.arithmetic import elementwise
from occ.frontends.onnx.registry import operator
from occ.ir.scalar import Operand, Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import F64


def clamp(x: Scalar, low: Operand, high: Operand) -> Scalar:
    return apply("min", apply("max", x, low), high)


def relu(x: Scalar) -> Scalar:
    return apply("max", x, 0)


def sigmoid(x: Scalar) -> Scalar:
    """exp(-|x|) cannot overflow, and the quotient keeps its precision in both tails."""
    small = apply("exp", -abs(x))
    return select(x < 0, small, 1) / (1 + small)


def softplus(x: Scalar) -> Scalar:
    return relu(x) + _log1p(apply("exp", -abs(x)))


def _log1p(x: Scalar) -> Scalar:
    """For x in [0, 1], from the vector logarithm: the quotient undoes the rounding of 1 + x."""
    rounded = 1 + x
    return select(equal(rounded, 1), x, apply("log", rounded) * (x / (rounded - 1)))


def _expm1(x: Scalar) -> Scalar:
    """For x <= 0, from the vector tanh, which does not cancel near 0."""
    half = apply("tanh", x * 0.5)
    return 2 * half / (1 - half)


def elu(x: Scalar, alpha: float) -> Scalar:
    return select(x < 0, alpha * _expm1(x), x)


elementwise("Relu", relu)
elementwise("Sigmoid", sigmoid)
elementwise("Softplus", softplus)
elementwise("Softsign", lambda x: x / (1 + abs(x)))
elementwise("Mish", lambda x: x * apply("tanh", softplus(x)))
elementwise("HardSwish", lambda x: x * clamp(x * (1 / 6) + 0.5, 0, 1))


@operator("Clip")
def clip_by_attributes(node: Node, x: Tensor) -> Tensor:
    largest = float(np.finfo(np.float32).max)
    low, high = node.real("min", -largest), node.real("max", largest)
    return node.build.map(lambda x: clamp(x, low, high), x)


@operator("Clip", since=11)
def clip(node: Node, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    """A missing bound is the type's own finite limit, so infinities are clipped even then."""
    limits: Any = (ml_dtypes.finfo if x.dtype.kind == "f" else np.iinfo)(node.input_type(0).numpy)
    lowest = node.build.item(low, "the minimum") if low else limits.min
    highest = node.build.item(high, "the maximum") if high else limits.max
    return node.build.map(lambda x: clamp(x, lowest, highest), x)


def exact_gelu(x: Scalar) -> Scalar:
    return 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5)))


def tanh_gelu(x: Scalar) -> Scalar:
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))
    return 0.5 * x * (1 + apply("tanh", inner))


@operator("Gelu")
def gelu(node: Node, x: Tensor) -> Tensor:
    is_exact = node.choice("approximate", "none", "tanh") == "none"
    return node.build.map(exact_gelu if is_exact else tanh_gelu, x)


@operator("LeakyRelu")
def leaky_relu(node: Node, x: Tensor) -> Tensor:
    return node.build.map(lambda x: select(x < 0, x * node.real("alpha"), x), x)


@operator("PRelu", since=7)
def parametric_relu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    slope = node.build.broadcast_to(slope, x.shape)
    return node.build.map(lambda x, slope: select(x < 0, x * slope, x), x, slope)


@operator("ThresholdedRelu")
def thresholded_relu(node: Node, x: Tensor) -> Tensor:
    return node.build.map(lambda x: select(x > node.real("alpha"), x, 0), x)


@operator("HardSigmoid")
def hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return node.build.map(lambda x: clamp(x * node.real("alpha") + node.real("beta"), 0, 1), x)


@operator("Elu")
def exponential_linear(node: Node, x: Tensor) -> Tensor:
    return node.build.map(lambda x: elu(x, node.real("alpha")), x)


@operator("Selu")
def scaled_exponential_linear(node: Node, x: Tensor) -> Tensor:
    return node.build.map(lambda x: node.real("gamma") * elu(x, node.real("alpha")), x)


@operator("Celu")
def continuous_exponential_linear(node: Node, x: Tensor) -> Tensor:
    alpha = node.real("alpha")

    def body(x: Scalar) -> Scalar:
        curve = _expm1(x / alpha) if alpha > 0 else apply("expm1", x / alpha)
        return select(x < 0, alpha * curve, x)

    return node.build.map(body, x)


@operator("Swish")
def swish(node: Node, x: Tensor) -> Tensor:
    return node.build.map(lambda x: x * sigmoid(x * node.real("alpha")), x)


@operator("Shrink")
def shrink(node: Node, x: Tensor) -> Tensor:
    bias, threshold = node.real("bias"), node.real("lambd")

    def body(x: Scalar) -> Scalar:
        x = x if x.dtype.kind == "f" else cast(x, F64)
        return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0))

    return node.build.map(body, x)
