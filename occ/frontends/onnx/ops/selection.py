"""Operators that keep some elements, chosen by their values."""

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.scalar import Tensor, when
from occ.ops.checks import require_shape
from occ.ops.distinct import equal_slices
from occ.ops.indexing import nonzero, nonzero_positions, take
from occ.ops.sorting import top_k


@operator("TopK")
def extremes(node: Node, x: Tensor, wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
    build, axis, largest = node.build, node.axis(x.rank), node.flag("largest", True)
    node.ignore("sorted")  # sorted is one of the orders that an unsorted result may have
    count = node.integer("k") if wanted is None else build.dim(build.item(wanted, "K"))
    return top_k(build, x, count, axis=axis, largest=largest)


operator("NonZero")(lambda node, x: nonzero(node.build, x))


@operator("Compress")
def compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    build = node.build
    require_shape(build, condition, [None], "the condition")
    x, axis = _flattened_unless_axis(node, x)
    extent = x.shape[axis]
    if condition.shape[0] != extent:
        last = build.reduce((), condition.shape, "max", lambda _, k: when(condition[k], k[0], -1))
        message = "it selects index {}, which is out of range for a dimension of {}"
        build.check(last[()] < extent, message, last[()], extent)
    return take(build, x, nonzero_positions(build, condition), axis)


@operator("Unique")
def unique(node: Node, x: Tensor) -> tuple[Tensor, ...]:
    build = node.build
    x, axis = _flattened_unless_axis(node, x)
    groups = equal_slices(build, x, axis)
    groups = groups if node.flag("sorted") else groups.by_appearance(build)
    return take(build, x, groups.firsts, axis), groups.firsts, groups.inverse, groups.counts


def _flattened_unless_axis(node: Node, x: Tensor) -> tuple[Tensor, int]:
    return (x, node.axis(x.rank)) if node.has("axis") else (node.build.reshape(x, (x.size,)), 0)
