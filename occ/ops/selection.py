"""Finds the smallest of each row of integer keys, in time that is linear in its length."""

from collections.abc import Sequence

import numpy as np

from occ.ir.index import Dim, Shape, ceildiv, is_nonnegative, minimum
from occ.ir.scalar import (
    Scalar,
    Tensor,
    apply,
    as_index,
    cast,
    const,
    equal,
    from_index,
    less,
    select,
    when,
)
from occ.ir.semantics import I32, I64
from occ.ops.builder import Builder
from occ.ops.reductions import accumulated

_BLOCKS = 8, 32  # elements that are passed over together when their smallest is not wanted
_COUNT_BITS = 32


def padded_key(x: Tensor, row: Dim, *rest: Dim | Scalar) -> Scalar:
    """An element, or past the end of an axis, a value that sorts last."""
    inside = less(rest[0], x.shape[1])
    for k, extent in zip(rest[1:], x.shape[2:]):
        inside &= less(k, extent)
    return when(inside, x[(row, *rest)], np.iinfo(x.dtype).max)


def smallest_positions(build: Builder, keys: Tensor, count: Dim) -> Tensor:
    """Where the `count` smallest are in each row, from left to right. Of ties, the first win."""
    rows, length = keys.shape
    build.check(less(length, 2 ** (_COUNT_BITS - 1)), "an axis of {} is too long to rank", length)
    short, long = _BLOCKS
    if is_nonnegative(2 * short * count - length):
        return _selected(build, keys, count)

    # The smallest elements all lie in the `count` blocks whose own smallest come first.
    size = short if is_nonnegative(4 * long * count - length) else long
    blocks = ceildiv(length, size)
    least = build.reduce(
        (rows, blocks), (size,), "min", lambda i, k: padded_key(keys, i[0], i[1] * size + k[0])
    )
    chosen = _selected(build, least, taken := minimum(count, blocks))
    candidates = build.compute(
        (rows, taken * size), lambda i: padded_key(keys, i[0], _position(chosen, size, *i))
    )
    found = _selected(build, candidates, count)
    return build.compute(found.shape, lambda i: _position(chosen, size, i[0], as_index(found[i])))


def _position(blocks: Tensor, size: int, row: Dim, k: Dim) -> Scalar:
    return from_index(as_index(blocks[row, k // size]) * size + k % size)


def _count_below(build: Builder, keys: Tensor, limits: Tensor) -> Tensor:
    rows, length = keys.shape
    return build.reduce((rows,), (length,), "add", lambda i, k: cast(keys[i + k] < limits[i], I32))


def _nth_smallest(build: Builder, keys: Tensor, count: Dim) -> Tensor:
    """Settles one bit at a time, by counting the keys below a guess."""
    dtype, width = keys.dtype, 8 * keys.dtype.itemsize

    def refined(done: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        bit = const(1, dtype) << cast(width - 1 - done, dtype)
        guesses = build.map(lambda known: known + bit, *carried)
        below = _count_below(build, keys, guesses)
        return [build.map(lambda n, *ends: select(n < count, *ends), below, guesses, *carried)]

    lowest = build.full(keys.shape[:1], np.iinfo(dtype).min, dtype)
    return build.loop([lowest], lambda done, _: less(done, width), refined)[0]


def _selected(build: Builder, keys: Tensor, count: Dim) -> Tensor:
    rows, limits = keys.shape[0], _nth_smallest(build, keys, count)
    below = _count_below(build, keys, limits)

    def tally(i: Shape) -> Scalar:
        """One number counts the keys below the limit, and in its high half those at it."""
        key, limit = keys[i], limits[i[0]]
        return cast(key < limit, I64) + (cast(equal(key, limit), I64) << _COUNT_BITS)

    tallies = accumulated(build, build.compute(keys.shape, tally), 1)

    def taken_before(i: Shape) -> Scalar:
        before = tallies[i] - tally(i)
        ties = apply("min", before >> _COUNT_BITS, count - cast(below[i[0]], I64))
        return cast((before & (2**_COUNT_BITS - 1)) + ties, I32)

    # With no branch to mispredict: one that is not taken is overwritten by the next that is.
    places = build.compute(keys.shape, taken_before)
    blank = build.full((rows, count + 1), 0)
    found = build.update(blank, keys.shape, lambda y, i: (y[i[0], places[i]], from_index(i[1])))
    return build.compute((rows, count), lambda i: found[i])
