"""Pooling over the axes that follow the batch and the channel."""

from collections.abc import Sequence

from occ.ir.index import INT64_MAX, Dim, Shape, ceildiv, flatten, maximum, minimum, product
from occ.ir.scalar import Scalar, Tensor, all_of, cast, equal, less, select, within
from occ.ir.semantics import identity
from occ.ops.builder import Builder
from occ.ops.reductions import mean_along
from occ.ops.windows import Window


def pooled(build: Builder, x: Tensor, window: Window, combiner: str) -> Tensor:
    """Combines each window's elements. The padding does not count."""
    window = window.trimmed(x.shape[2:])
    canvas = window.pad(build, x, identity(combiner, x.dtype))
    shape = (*x.shape[:2], *window.output)
    return build.reduce(
        shape, window.kernel, combiner, lambda i, k: canvas[(*i[:2], *window.position(i[2:], k))]
    )


def maximum_offsets(build: Builder, x: Tensor, window: Window, largest: Tensor) -> Tensor:
    """Each window's first maximum or NaN, as an offset in its plane. INT64_MAX if it is empty."""
    spatial = x.shape[2:]
    window = window.trimmed(spatial)
    canvas = window.pad(build, x, identity("max", x.dtype))

    def candidate(i: Shape, k: Shape) -> Scalar:
        place = window.position(i[2:], k)
        tap, source = canvas[(*i[:2], *place)], window.source(place)
        wins = equal(tap, largest[i]) | ~equal(tap, tap)
        is_inside = all_of(list(map(within, source, spatial)))
        return select(is_inside & wins, flatten(source, spatial), INT64_MAX)

    return build.reduce(largest.shape, window.kernel, "min", candidate)


def window_means(
    build: Builder, x: Tensor, window: Window, *, counts_padding: bool, divisor: Dim | None = None
) -> Tensor:
    """Without a divisor, each sum is divided by its number of taps. An overhang never counts."""

    def taps(axis: int, place: Dim) -> Dim:
        start, end = window.before[axis], window.before[axis] + x.shape[2 + axis]
        if counts_padding:
            start, end = 0, end + window.after[axis]
        origin, dilation = place * window.strides[axis], window.dilations[axis]
        first, past = (ceildiv(edge - origin, dilation) for edge in (start, end))
        return maximum(minimum(past, window.kernel[axis]) - maximum(first, 0), 1)

    def count(i: Shape) -> Scalar:
        return cast(divisor or product([taps(*pair) for pair in enumerate(i)]), x.dtype)

    counts, totals = build.compute(window.output, count), pooled(build, x, window, "add")
    return build.compute(totals.shape, lambda i: totals[i] / counts[i[2:]])


class _Bins:
    """The windows of an adaptive pool. Past the end of a short one, a tap repeats its last."""

    def __init__(self, build: Builder, x: Tensor, sizes: Sequence[Dim]) -> None:
        self.rank = rank = len(sizes)
        self.axes = list(zip(x.shape[-rank:], build.shape(sizes), strict=True))
        for size, _ in self.axes:
            build.check(less(0, size), "an axis is empty")
        self.shape = (*x.shape[:-rank], *(count for _, count in self.axes))
        self.taps = [
            size // maximum(count, 1) + (0 if size % maximum(count, 1) == 0 else 2)
            for size, count in self.axes
        ]

    def bounds(self, i: Shape) -> list[tuple[Dim, Dim]]:
        return [
            (k * size // count, ceildiv((k + 1) * size, count))
            for k, (size, count) in zip(i[-self.rank :], self.axes)
        ]

    def source(self, i: Shape, taps: Shape) -> Shape:
        inner = (minimum(start + k, end - 1) for k, (start, end) in zip(taps, self.bounds(i)))
        return (*i[: -self.rank], *inner)


def adaptive_means(build: Builder, x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    bins = _Bins(build, x, sizes)
    if all(count == 1 for _, count in bins.axes):
        return mean_along(build, x, range(x.rank - bins.rank, x.rank))

    def term(i: Shape, taps: Shape) -> Scalar:
        inside = [less(start + k, end) for k, (start, end) in zip(taps, bins.bounds(i))]
        return select(all_of(inside), x[bins.source(i, taps)], 0)

    totals = build.reduce(bins.shape, bins.taps, "add", term)
    return build.compute(
        bins.shape, lambda i: totals[i] / product([end - start for start, end in bins.bounds(i)])
    )


def adaptive_maxima(build: Builder, x: Tensor, sizes: Sequence[Dim]) -> tuple[Tensor, Tensor]:
    """Also gives where each lies, as `maximum_offsets` does."""
    bins = _Bins(build, x, sizes)
    largest = build.reduce(bins.shape, bins.taps, "max", lambda i, k: x[bins.source(i, k)])

    def candidate(i: Shape, taps: Shape) -> Scalar:
        at = bins.source(i, taps)
        offset = flatten(at[-bins.rank :], x.shape[-bins.rank :])
        return select(equal(x[at], largest[i]) | ~equal(x[at], x[at]), offset, INT64_MAX)

    return largest, build.reduce(bins.shape, bins.taps, "min", candidate)
