"""Operators that keep some elements, so that the size of their result depends on data."""

import numpy as np

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.cumulative import accumulated
from occ.frontends.onnx.ops.gather import take
from occ.frontends.onnx.ops.sorting import sort_key, sorted_positions
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum, unflatten
from occ.ir.scalar import Scalar, Tensor, as_index, cast, equal, from_index, less, when
from occ.ir.semantics import BOOL, I64
from occ.ops.axes import around_axis
from occ.ops.builder import Builder, pick
from occ.ops.checks import require_shape


def nonzero_positions(build: Builder, x: Tensor) -> Tensor:
    """The row-major offsets of the elements that are not zero, in order."""
    if (array := build.array(x)) is not None:
        return build.constant(np.flatnonzero(array).astype(I64))
    flags = build.map(lambda x: cast(cast(x, BOOL), I64), build.reshape(x, (x.size,)))
    count = build.dim(build.reduce_axes(flags, [0], "add")[0], signed=False)
    ranks = accumulated(build, flags, 0)
    return build.update(
        build.full((count,), 0),
        flags.shape,
        lambda y, i: (y[ranks[i] - 1], from_index(i[0]), cast(flags[i], BOOL)),
    )


@operator("NonZero")
def non_zero(node: Node, x: Tensor) -> Tensor:
    offsets = nonzero_positions(node.build, x)
    shape = [maximum(dim, 1) for dim in x.shape]
    return node.build.compute(
        (x.rank, *offsets.shape), lambda i: pick(unflatten(as_index(offsets[i[1]]), shape), i[0])
    )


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
    outer, length, inner = around_axis(build, x.shape, axis)
    slices = build.transpose(build.reshape(x, (outer, length, inner)), (1, 0, 2))
    keys = build.map(sort_key, build.reshape(slices, (length, outer * inner)))
    order = _lexicographic_order(build, keys)

    def differs(i: Shape, k: Shape) -> Scalar:
        previous = order[maximum(i[0] - 1, 0)]
        return ~equal(keys[order[i], k[0]], keys[previous, k[0]])

    changes = build.reduce((length,), keys.shape[1:], "or", differs)
    is_first = build.compute((length,), lambda i: cast(changes[i] | equal(i[0], 0), I64))
    starts, ranks = nonzero_positions(build, is_first), accumulated(build, is_first, 0)
    (groups,) = starts.shape
    firsts = take(build, order, starts, 0)
    counts = build.compute(
        (groups,), lambda i: when(less(i[0] + 1, groups), starts[i[0] + 1], length) - starts[i]
    )
    places = _inverted(build, order)
    inverse = build.compute((length,), lambda i: ranks[places[i]] - 1)
    if not node.flag("sorted"):
        appearance = _vector_order(build, firsts)
        firsts, counts = (take(build, v, appearance, 0) for v in (firsts, counts))
        inverse = take(build, _inverted(build, appearance), inverse, 0)
    return take(build, x, firsts, axis), firsts, inverse, counts


def _flattened_unless_axis(node: Node, x: Tensor) -> tuple[Tensor, int]:
    return (x, node.axis(x.rank)) if node.has("axis") else (node.build.reshape(x, (x.size,)), 0)


def _vector_order(build: Builder, keys: Tensor) -> Tensor:
    order = sorted_positions(build, build.reshape(keys, (1, keys.size)), keys.size)
    return build.reshape(order, (keys.size,))


def _lexicographic_order(build: Builder, keys: Tensor) -> Tensor:
    """Orders the rows of a matrix by one stable sort for each column, from the last."""
    length, width = keys.shape
    if width == 1:
        return _vector_order(build, keys)

    def refined(done: Dim, order: Tensor) -> Tensor:
        column = build.compute((length,), lambda i: keys[order[i], width - 1 - done])
        return take(build, order, _vector_order(build, column), 0)

    return build.loop(
        [build.compute((length,), lambda i: from_index(i[0]))],
        lambda done, _: less(done, width),
        lambda done, carried: [refined(done, *carried)],
    )[0]


def _inverted(build: Builder, order: Tensor) -> Tensor:
    blank = build.full(order.shape, 0)
    return build.update(blank, order.shape, lambda y, i: (y[order[i]], from_index(i[0])))
