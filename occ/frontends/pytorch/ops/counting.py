"""Operations that count elements, or repeat or drop them by their values."""

from typing import Any

from occ.frontends.pytorch.call import Call, axis_of
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Dim, Shape, maximum, unflatten
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, equal, less, select, when
from occ.ir.semantics import F64, I64
from occ.ops.builder import Builder, pick
from occ.ops.distinct import equal_slices
from occ.ops.indexing import nonzero_positions, take
from occ.ops.reductions import accumulated


def _extreme(build: Builder, x: Tensor, combiner: str) -> Scalar:
    return build.reduce((), x.shape, combiner, lambda _, k: x[k])[()]


def _unique(call: Call, x: Tensor, dim: int | None, sorts: bool, *wanted: bool) -> list[Tensor]:
    build = call.build
    lines, axis = (build.reshape(x, (x.size,)), 0) if dim is None else (x, axis_of(x, dim))
    groups = equal_slices(build, lines, axis, sorts=sorts, nans_differ=True)
    inverse = build.reshape(groups.inverse, x.shape) if dim is None else groups.inverse
    others = zip((inverse, groups.counts), wanted)
    found = take(build, lines, groups.firsts, axis)
    return [found, *(each if wants else build.full((0,), 0) for each, wants in others)]


aten("_unique2")(lambda call, x, _, *wanted: _unique(call, x, None, True, *wanted))
aten("unique_dim")(lambda call, x, dim, *_: _unique(call, x, dim, True, True, True))


@aten("unique_consecutive")
def unique_neighbours(call: Call, x: Tensor, inverse: bool, counts: bool, dim: Any) -> list[Tensor]:
    return _unique(call, x, dim, False, inverse or dim is not None, counts or dim is not None)


@aten("bincount")
def bincount(call: Call, x: Tensor, weights: Tensor | None, least: Dim) -> Tensor:
    build, x = call.build, call.tensor(x, I64)
    lowest = _extreme(build, x, "min")
    build.check(lowest >= 0, "it cannot count {}, which is negative", lowest)
    highest = apply("max", _extreme(build, x, "max"), -1)
    build.check(highest < 2**48, "it cannot count up to {}", highest)
    bins = build.full(
        build.shape([maximum(build.dim(highest + 1), least)]), 0, F64 if weights else I64
    )
    if weights:
        build.same(x.size, weights.size, "the numbers of elements and of weights")

    def step(y: Tensor, i: Shape) -> tuple:
        return y[x[i]], y[x[i]] + (cast(weights[i], F64) if weights else 1)

    return build.update(bins, x.shape, step)


@aten("histc")
def histogram(call: Call, x: Tensor, count: Dim, first: Any, last: Any) -> Tensor:
    """With equal ends it takes the elements' own."""
    build, low, high = call.build, cast(first, x.dtype), cast(last, x.dtype)
    is_open = equal(low, high) & less(0, x.size)
    low, high = (
        select(is_open, _extreme(build, x, c), y) for c, y in (("min", low), ("max", high))
    )
    low, high = (
        y + select(equal(low, high), cast(k, x.dtype), 0) for k, y in ((-1, low), (1, high))
    )
    build.check((low < high) & (high - low < float("inf")), "its range is empty or not finite")

    def step(y: Tensor, i: Shape) -> tuple:
        target = y[apply("min", cast((x[i] - low) * count / (high - low), I64), count - 1)]
        return target, target + 1, (x[i] >= low) & (x[i] <= high)

    build.check(less(0, count), "it must have a bin")
    return build.update(build.full(build.shape([count]), 0), x.shape, step)


@aten("repeat_interleave.Tensor")
def repeated_positions(call: Call, counts: Tensor, size: Any) -> Tensor:
    build, counts = call.build, call.tensor(counts, I64)
    lowest, highest = _extreme(build, counts, "min"), _extreme(build, counts, "max")
    build.check(
        (lowest >= 0) & (highest < 2**32), "it cannot repeat {} to {} times", lowest, highest
    )
    (total,) = build.shape([build.dim(_extreme(build, counts, "add"))])
    total = total if size is None else build.same(size, total, "output_size and the repeats")
    ends = accumulated(build, counts, 0)
    steps = build.update(
        build.full((total,), 0),
        ends.shape,
        lambda y, i: (y[ends[i]], y[ends[i]] + 1, ends[i] < total),
    )
    return accumulated(build, steps, 0)


@aten("nonzero_static")
def first_nonzero(call: Call, x: Tensor, count: Dim, fill: int) -> Tensor:
    build, offsets = call.build, nonzero_positions(call.build, x)

    def element(i: Shape) -> Scalar:
        place = unflatten(as_index(offsets[i[0]]), [maximum(size, 1) for size in x.shape])
        return when(less(i[0], offsets.size), pick(place, i[1]), fill)

    return build.compute(build.shape((count, x.rank)), element)
