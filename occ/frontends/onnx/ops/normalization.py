"""Softmax and the normalisations, spelt out as reductions and maps."""

from collections.abc import Sequence

from occ.frontends.onnx.builder import Builder
from occ.frontends.onnx.element_types import native_type
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.reductions import mean_along
from occ.frontends.onnx.registry import Result, operator
from occ.ir.scalar import Tensor, apply
from occ.ir.semantics import F32


def softmax_axes(node: Node, x: Tensor) -> Sequence[int]:
    """Before opset 13, the input is taken as a matrix that is split at the axis."""
    axis = node.axis(x.rank)
    return [axis] if node.version >= 13 else range(axis, x.rank)


def softmax_along(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    largest = build.reduce_axes(x, axes, "max")
    powers = build.map(lambda x, largest: apply("exp", x - largest), x, largest)
    return build.map(lambda x, total: x / total, powers, build.reduce_axes(powers, axes, "add"))


@operator("Softmax")
def softmax(node: Node, x: Tensor) -> Tensor:
    return softmax_along(node.build, x, softmax_axes(node, x))


@operator("LayerNormalization")
def layer_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> list[Result | None]:
    build, epsilon = node.build, node.real("epsilon")
    stash_type = node.element_type("stash_type", native_type(F32))
    axes = range(node.axis(x.rank), x.rank)
    mean = mean_along(build, x, axes)
    centred = build.map(lambda x, mean: x - mean, x, mean)
    variance = mean_along(build, build.map(lambda x: x * x, centred), axes)
    inverse = build.map(lambda variance: 1 / apply("sqrt", variance + epsilon), variance)
    y = build.map(lambda x, a, b: x * a * b, centred, inverse, build.broadcast_to(scale, x.shape))
    if bias is not None:
        y = build.map(lambda y, bias: y + bias, y, build.broadcast_to(bias, x.shape))
    statistics = enumerate((mean, inverse), 1)
    return [y, *(build.typed(s, stash_type) if node.wants(k) else None for k, s in statistics)]
