"""A stable merge sort, which keeps only as many of each row's first elements as are wanted."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from occ.ir.index import Dim, Shape, ceildiv, flatten, is_nonnegative, minimum, product, unflatten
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
from occ.ops.builder import Builder, replaced
from occ.ops.reductions import extreme_position

# Whether an entry of a run may stay ahead of an entry of the next run, given their row. An entry
# has an element of each table that is being sorted, and the last of those is a position.
_Leads = Callable[[Dim, Sequence[Scalar], Sequence[Scalar]], Scalar]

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
        return _merge_sort(build, [keys, _columns(build, keys.shape)], count)

    # The smallest elements all lie in the `count` blocks whose own smallest come first.
    blocks = ceildiv(length, _BLOCK)
    smallest = build.reduce(
        (rows, blocks), (_BLOCK,), "min", lambda i, k: _padded(keys, i[0], i[1] * _BLOCK + k[0])
    )
    chosen = _merge_sort(build, [smallest, _columns(build, smallest.shape)], minimum(count, blocks))
    positions = build.compute(
        (rows, chosen.shape[1] * _BLOCK),
        lambda i: chosen[i[0], i[1] // _BLOCK] * _BLOCK + i[1] % _BLOCK,
    )
    candidates = build.compute(positions.shape, lambda i: _padded(keys, i[0], positions[i]))
    return _merge_sort(build, [candidates, positions], count)


def top_k(
    build: Builder,
    x: Tensor,
    count: Dim,
    *,
    axis: int,
    largest: bool,
    key: Callable[[Scalar], Scalar] = sort_key,
) -> tuple[Tensor, Tensor]:
    """The first `count` elements along an axis, in the order of their keys, and their positions."""
    count, length, others = build.size(count, "k"), x.shape[axis], replaced(x.shape, axis)
    build.check(apply("le", count, length), "k is {}, but its axis has only {}", count, length)

    def ranked(i: Shape) -> Scalar:
        ascending = key(_in_row(x, axis, *i))
        return ~ascending if largest else ascending

    order = sorted_positions(build, build.compute((product(others), length), ranked), count)
    positions = _from_rows(build, order, others, axis)
    return _reordered(build, x, positions, axis), positions


def sorted_by(
    build: Builder, xs: Sequence[Tensor], precedes: Callable[..., Scalar], *, axis: int
) -> list[Tensor]:
    """Sorts tensors of one shape together. `precedes` gets two elements of each in turn."""
    length, others = xs[0].shape[axis], replaced(xs[0].shape, axis)

    def leads(row: Dim, left: Sequence[Scalar], right: Sequence[Scalar]) -> Scalar:
        (a,), (b,) = left, right
        overtakes = precedes(*(_in_row(x, axis, row, k) for x in xs for k in (b, a)))
        return when((a < length) & (b < length), ~overtakes, a <= b)

    order = _merge_sort(build, [_columns(build, (product(others), length))], length, leads)
    positions = _from_rows(build, order, others, axis)
    return [_reordered(build, x, positions, axis) for x in xs]


def _in_row(x: Tensor, axis: int, row: Dim, position: Dim | Scalar) -> Scalar:
    """Rows run along the axis, and are numbered in the order of the other axes."""
    i = unflatten(row, replaced(x.shape, axis))
    return x[(*i[:axis], position, *i[axis:])]


def _from_rows(build: Builder, rows: Tensor, others: Shape, axis: int) -> Tensor:
    shape = (*others[:axis], rows.shape[1], *others[axis:])
    return build.compute(shape, lambda i: rows[flatten(replaced(i, axis), others), i[axis]])


def _reordered(build: Builder, x: Tensor, positions: Tensor, axis: int) -> Tensor:
    return build.compute(positions.shape, lambda i: x[replaced(i, axis, as_index(positions[i]))])


def _columns(build: Builder, shape: Shape) -> Tensor:
    return build.compute(shape, lambda i: from_index(i[1]))


def _padded(x: Tensor, row: Dim, *rest: Dim | Scalar) -> Scalar:
    """An element, or past the end of an axis, a value that sorts last."""
    inside = less(rest[0], x.shape[1])
    for k, extent in zip(rest[1:], x.shape[2:]):
        inside &= less(k, extent)
    return when(inside, x[(row, *rest)], np.iinfo(x.dtype).max)


def _by_key(_: Dim, left: Sequence[Scalar], right: Sequence[Scalar]) -> Scalar:
    return (left[0] < right[0]) | (equal(left[0], right[0]) & (left[1] <= right[1]))


def _merge_sort(
    build: Builder, tables: Sequence[Tensor], count: Dim, leads: _Leads = _by_key
) -> Tensor:
    """The first `count` positions of each row, once the tables are sorted together."""
    rows, length = tables[0].shape
    if is_nonnegative(1 - length) or count == 0:
        return build.compute((rows, count), lambda i: tables[-1][i])
    *_, merged = build.loop(
        [build.reshape(x, (rows, length, 1)) for x in tables],
        lambda _, runs: less(1, runs[0].shape[1]),
        lambda _, runs: _merge_pairs(build, runs, count, leads),
    )
    return build.compute((rows, count), lambda i: merged[i[0], 0, i[1]])


def _merge_pairs(build: Builder, runs: Sequence[Tensor], count: Dim, leads: _Leads) -> list[Tensor]:
    """Halves the number of sorted runs. Each table has the shape (rows, runs, width)."""
    rows, run_count, width = runs[0].shape
    shape = (rows, ceildiv(run_count, 2), minimum(2 * width, count))

    def step(taken: Tensor, i: Shape) -> tuple:
        row, pair, k = i
        left = [_padded(x, row, 2 * pair, taken[i]) for x in runs]
        right = [_padded(x, row, 2 * pair + 1, k - taken[i]) for x in runs]
        return taken[row, pair, k + 1], taken[i] + cast(leads(row, left, right), I64)

    # Only this is serial: how many of a merged run's first k elements come from the left.
    taken = build.update(build.full(replaced(shape, 2, shape[2] + 1), 0), shape, step)

    def element(x: Tensor, i: Shape) -> Scalar:
        row, pair, k = i
        is_right = equal(taken[row, pair, k + 1], taken[i])
        run = cast(is_right, I64) + 2 * pair
        return _padded(x, row, run, select(is_right, k - taken[i], taken[i]))

    return [build.compute(shape, partial(element, x)) for x in runs]
