"""A stable sort: short runs are ranked by counting, and then merged."""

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
from occ.ops.selection import padded_key, smallest_positions

# Whether an entry of a run may stay ahead of an entry of the next run, given their row. An entry
# has an element of each table that is being sorted, and the last of those is a position.
_Leads = Callable[[Dim, Sequence[Scalar], Sequence[Scalar]], Scalar]

_RUN, _LONGEST_RUN = 128, 512  # counting takes quadratic time, but in vectors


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
    if count == length or is_nonnegative(_RUN - length):
        order = _order(build, keys)
        return build.compute((rows, count), lambda i: order[i])
    chosen = smallest_positions(build, keys, count)
    order = _order(build, _reordered(build, keys, chosen, 1))
    return _reordered(build, chosen, order, 1)


def _order(build: Builder, keys: Tensor) -> Tensor:
    rows, length = keys.shape
    is_short = is_nonnegative(_LONGEST_RUN - length)
    width = length if is_short else minimum(length, _RUN)
    shape = (rows, 1 if is_short else ceildiv(length, _RUN), width)
    runs = build.compute(shape, lambda i: padded_key(keys, i[0], i[1] * _RUN + i[2]))

    def is_ahead(i: Shape, k: Shape) -> Scalar:
        own, other = runs[i], runs[(*i[:2], *k)]
        is_earlier = cast(k[0], keys.dtype) < cast(i[2], keys.dtype)
        return cast((other < own) | (equal(other, own) & is_earlier), keys.dtype)

    ranks = build.reduce(shape, (width,), "add", is_ahead)

    def in_order(dtype: np.dtype, element: Callable[[Shape], Scalar]) -> Tensor:
        blank = build.full(shape, 0, dtype)
        return build.update(blank, shape, lambda y, i: (y[(*i[:2], ranks[i])], element(i)))

    positions = in_order(I64, lambda i: from_index(i[1] * _RUN + i[2]))
    if is_short:
        return build.reshape(positions, keys.shape)
    return _merged(build, [in_order(keys.dtype, runs.__getitem__), positions], length, _by_key)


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

    singles = build.compute((product(others), length, 1), lambda i: from_index(i[1]))
    positions = _from_rows(build, _merged(build, [singles], length, leads), others, axis)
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


def _by_key(_: Dim, left: Sequence[Scalar], right: Sequence[Scalar]) -> Scalar:
    return (left[0] < right[0]) | (equal(left[0], right[0]) & (left[1] <= right[1]))


def _merged(build: Builder, tables: Sequence[Tensor], length: Dim, leads: _Leads) -> Tensor:
    """The positions of each row in order. Each table holds sorted runs, as (rows, runs, width)."""
    merged = tables[-1]
    if not is_nonnegative(1 - merged.shape[1]):
        *_, merged = build.loop(
            tables,
            lambda _, runs: less(1, runs[0].shape[1]),
            lambda _, runs: _merge_pairs(build, runs, length, leads),
        )
    return build.compute((merged.shape[0], length), lambda i: merged[i[0], 0, i[1]])


def _merge_pairs(
    build: Builder, runs: Sequence[Tensor], length: Dim, leads: _Leads
) -> list[Tensor]:
    """Halves the number of sorted runs."""
    rows, run_count, width = runs[0].shape
    shape = (rows, ceildiv(run_count, 2), minimum(2 * width, length))

    def step(taken: Tensor, i: Shape) -> tuple:
        row, pair, k = i
        left = [padded_key(x, row, 2 * pair, taken[i]) for x in runs]
        right = [padded_key(x, row, 2 * pair + 1, k - taken[i]) for x in runs]
        return taken[row, pair, k + 1], taken[i] + cast(leads(row, left, right), I64)

    # Only this is serial: how many of a merged run's first k elements come from the left.
    taken = build.update(build.full(replaced(shape, 2, shape[2] + 1), 0), shape, step)

    def element(x: Tensor, i: Shape) -> Scalar:
        row, pair, k = i
        is_right = equal(taken[row, pair, k + 1], taken[i])
        run = cast(is_right, I64) + 2 * pair
        return padded_key(x, row, run, select(is_right, k - taken[i], taken[i]))

    return [build.compute(shape, partial(element, x)) for x in runs]
