"""Reductions along axes."""

from collections.abc import Sequence

from occ.frontends.onnx.builder import Builder
from occ.frontends.onnx.node import Node, normal_axes
from occ.frontends.onnx.registry import operator
from occ.ir.index import product
from occ.ir.scalar import Tensor


def mean_along(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The axes stay, with size 1."""
    count = product([x.shape[axis] for axis in axes])
    return build.map(lambda total: total / count, build.reduce_axes(x, axes, "add"))


@operator("ReduceMean")
def reduce_mean(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    axes = normal_axes(node.dims("axes", listed) or (), x.rank)
    keeps, skips = node.flag("keepdims"), node.flag("noop_with_empty_axes")
    axes = axes if axes or skips else tuple(range(x.rank))
    shape = [dim for axis, dim in enumerate(x.shape) if axis not in axes]
    mean = mean_along(node.build, x, axes)
    return mean if keeps else node.build.reshape(mean, shape)
