"""Operators that keep some elements, chosen by their values."""

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, cast, equal, from_index, less, when
from occ.ir.semantics import I64
from occ.ops.axes import around_axis
from occ.ops.builder import Builder
from occ.ops.checks import require_shape
from occ.ops.indexing import nonzero, nonzero_positions, take
from occ.ops.reductions import accumulated
from occ.ops.sorting import sort_key, sorted_positions, top_k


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
