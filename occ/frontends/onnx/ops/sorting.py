"""A merge sort that keeps only as many of each row's first elements as are wanted, and TopK."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.reductions import extreme_position
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, ceildiv, is_nonnegative, minimum, unflatten
from occ.ir.scalar import (
    Scalar,
    Tensor,
    apply,
    as_index,
    bitcast,
    cast,
    equal,
    from_index,
    less,
    select,
    when,
)
from occ.ir.semantics import F32, I32, I64
from occ.ops.axes import around_axis
from occ.ops.builder import Builder, replaced

_BLOCK = 32  # elements that are passed over together when their smallest is not wanted


def sort_key(x: Scalar) -> Scalar:
    """An integer that orders as `x` does. Both zeros are equal, and so are all NaNs, at the end."""
    if x.dtype.kind != "f":
        return x if x.dtype.itemsize >= 4 else cast(x, I32)
    bits = bitcast(abs(x), I32 if x.dtype == F32 else I64)
    return select(equal(x, x), select(x < 0, -bits, bits), np.iinfo(bits.dtype).max)


def sorted_positions(build: Builder, keys: Tensor, count: Dim) -> Tensor:
    """Where the `count` smallest are in each row of integer keys, in order. Ties keep theirs."""
    rows, length = keys.shape
    if count == 1:
        return extreme_position(build, keys, 1, "min")
    if is_nonnegative(2 * _BLOCK * count - length):
        return _merge_sort(build, keys, _columns(build, keys), count)

    # The smallest elements all lie in the `count` blocks whose own smallest come first.
    blocks = ceildiv(length, _BLOCK)
    smallest = build.reduce(
        (rows, blocks), (_BLOCK,), "min", lambda i, k: _padded(keys, i[0], i[1] * _BLOCK + k[0])
    )
    chosen = _merge_sort(build, smallest, _columns(build, smallest), minimum(count, blocks))
    positions = build.compute(
        (rows, chosen.shape[1] * _BLOCK),
        lambda i: chosen[i[0], i[1] // _BLOCK] * _BLOCK + i[1] % _BLOCK,
    )
    candidates = build.compute(positions.shape, lambda i: _padded(keys, i[0], positions[i]))
    return _merge_sort(build, candidates, positions, count)


@operator("TopK")
def top_k(node: Node, x: Tensor, wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
    build, axis, largest = node.build, node.axis(x.rank), node.flag("largest", True)
    node.ignore("sorted")  # sorted is one of the orders that an unsorted result may have
    count = node.integer("k") if wanted is None else build.dim(build.item(wanted, "K"))
    count, (outer, length, inner) = build.size(count, "k"), around_axis(build, x.shape, axis)
    build.check(apply("le", count, length), "k is {}, but its axis has only {}", count, length)
    others = replaced(x.shape, axis)

    def key(i: Shape) -> Scalar:
        row = unflatten(i[0], others)
        ascending = sort_key(x[(*row[:axis], i[1], *row[axis:])])
        return ~ascending if largest else ascending

    order = sorted_positions(build, build.compute((outer * inner, length), key), count)
    lines = build.transpose(build.reshape(order, (outer, inner, count)), (0, 2, 1))
    indices = build.reshape(lines, replaced(x.shape, axis, count))
    values = build.compute(indices.shape, lambda i: x[replaced(i, axis, as_index(indices[i]))])
    return values, indices


def _columns(build: Builder, keys: Tensor) -> Tensor:
    return build.compute(keys.shape, lambda i: from_index(i[1]))


def _padded(x: Tensor, row: Dim, *rest: Dim | Scalar) -> Scalar:
    """An element, or past the end of an axis, a value that sorts last."""
    inside = less(rest[0], x.shape[1])
    for k, extent in zip(rest[1:], x.shape[2:]):
        inside &= less(k, extent)
    return when(inside, x[(row, *rest)], np.iinfo(x.dtype).max)


def _merge_sort(build: Builder, keys: Tensor, positions: Tensor, count: Dim) -> Tensor:
    """The first `count` positions of each row, by key and then by position."""
    if is_nonnegative(1 - keys.shape[1]) or count == 0:
        return build.compute((keys.shape[0], count), lambda i: positions[i])
    _, merged = build.loop(
        [build.reshape(x, (*keys.shape, 1)) for x in (keys, positions)],
        lambda _, runs: less(1, runs[0].shape[1]),
        lambda _, runs: _merge_pairs(build, runs, count),
    )
    return build.compute((keys.shape[0], count), lambda i: merged[i[0], 0, i[1]])


def _merge_pairs(build: Builder, runs: Sequence[Tensor], count: Dim) -> list[Tensor]:
    """Halves the sorted runs of keys and positions, each of shape (rows, runs, width)."""
    rows, run_count, width = runs[0].shape
    shape = (rows, ceildiv(run_count, 2), minimum(2 * width, count))

    def step(taken: Tensor, i: Shape) -> tuple:
        row, pair, k = i
        left_key, left = (_padded(x, row, 2 * pair, taken[i]) for x in runs)
        right_key, right = (_padded(x, row, 2 * pair + 1, k - taken[i]) for x in runs)
        left_wins = (left_key < right_key) | (equal(left_key, right_key) & (left <= right))
        return taken[row, pair, k + 1], taken[i] + cast(left_wins, I64)

    # Only this is serial: how many of a merged run's first k elements come from the left.
    taken = build.update(build.full(replaced(shape, 2, shape[2] + 1), 0), shape, step)

    def element(x: Tensor, i: Shape) -> Scalar:
        row, pair, k = i
        is_right = equal(taken[row, pair, k + 1], taken[i])
        run = cast(is_right, I64) + 2 * pair
        return _padded(x, row, run, select(is_right, k - taken[i], taken[i]))

    return [build.compute(shape, partial(element, x)) for x in runs]
