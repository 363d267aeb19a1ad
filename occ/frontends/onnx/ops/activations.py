"""Activation functions."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.arithmetic import elementwise
from occ.frontends.onnx.registry import operator
from occ.ir.scalar import Scalar, Tensor, select
from occ.ops.activations import (
    clamp,
    elu,
    gelu,
    hard_sigmoid,
    hard_swish,
    leaky_relu,
    mish,
    relu,
    sigmoid,
    silu,
    softplus,
    softsign,
)
from occ.ops.arithmetic import as_float


def _shrink(x: Scalar, bias: float, threshold: float) -> Scalar:
    x = as_float(x)
    return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0))


elementwise("Relu", relu)
elementwise("Sigmoid", sigmoid)
elementwise("Softplus", softplus)
elementwise("Softsign", softsign)
elementwise("Mish", mish)
elementwise("HardSwish", hard_swish)
elementwise("LeakyRelu", leaky_relu, "alpha")
elementwise("ThresholdedRelu", lambda x, alpha: select(x > alpha, x, 0), "alpha")
elementwise("HardSigmoid", hard_sigmoid, "alpha", "beta")
elementwise("Elu", elu, "alpha")
elementwise("Selu", lambda x, alpha, gamma: gamma * elu(x, alpha), "alpha", "gamma")
elementwise("Celu", lambda x, alpha: elu(x, alpha, width=alpha), "alpha")
elementwise("Swish", silu, "alpha")
elementwise("Shrink", _shrink, "bias", "lambd")


@operator("Gelu")
def gaussian_error_linear(node: Node, x: Tensor) -> Tensor:
    by_tanh = node.choice("approximate", "none", "tanh") == "tanh"
    return node.build.map(partial(gelu, by_tanh=by_tanh), x)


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


@operator("PRelu", since=7)
def parametric_relu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    return node.build.map(leaky_relu, x, node.build.broadcast_to(slope, x.shape))
