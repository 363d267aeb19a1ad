"""Reading a tensor between its elements, one axis at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from occ.ir.index import Dim, Shape, maximum, product
from occ.ir.scalar import (
    Scalar,
    Tensor,
    all_of,
    apply,
    cast,
    const,
    equal,
    less,
    select,
    when,
    within,
)
from occ.ir.semantics import F32, F64, I64
from occ.ops.activations import clamp
from occ.ops.builder import Builder
from occ.ops.checks import require_rank, require_shape

OUTSIDE = -1  # the place of a neighbour that counts as zero
_FAR = 2.0**40  # a coordinate beyond any tensor, whose neighbours' places cannot overflow

Placing = Callable[[Scalar], Scalar]


@dataclass(frozen=True)
class Filter:
    """Weighs a neighbour by its distance. The weight is zero from `radius` on."""

    radius: int
    weight: Callable[[Scalar], Scalar]


LINEAR = Filter(1, lambda distance: apply("max", 1 - distance, 0))


def cubic(a: float) -> Filter:
    """Keys' cubic convolution, in factors that vanish exactly at whole distances."""

    def weight(d: Scalar) -> Scalar:
        near = (d - 1) * (((a + 2) * d - 1) * d - 1)
        far = a * (d - 1) * (d - 2) * (d - 2)
        return select(d >= 2, 0, select(d <= 1, near, far))

    return Filter(2, weight)


@dataclass(frozen=True)
class Taps:
    """Along one axis, the neighbours of many points. Both tables are (neighbours, *points)."""

    places: Tensor
    weights: Tensor

    @staticmethod
    def around(
        build: Builder,
        points: Shape,
        coordinate: Callable[[Shape], Scalar],
        filter: Filter | None,
        placed: Placing,
    ) -> "Taps":
        """Without a filter, the nearest element alone. `placed` deals with the edges."""

        def neighbour(i: Shape) -> tuple[Scalar, Scalar]:
            exact = clamp(coordinate(i[1:]), -_FAR, _FAR)
            if filter is None:
                return cast(apply("roundeven", exact), I64), const(1, exact.dtype)
            whole, step = apply("floor", exact), i[0] + 1 - filter.radius
            distance = abs(exact - whole - cast(step, exact.dtype))
            return cast(whole, I64) + step, filter.weight(distance)

        shape = (2 * filter.radius if filter else 1, *points)
        places = build.compute(shape, lambda i: placed(neighbour(i)[0]))
        return Taps(places, build.compute(shape, lambda i: neighbour(i)[1]))


def clamped(size: Dim) -> Placing:
    return lambda place: apply("max", apply("min", place, size - 1), 0)


def or_outside(size: Dim) -> Placing:
    return lambda place: select(within(place, size), place, OUTSIDE)


def working_type(dtype: np.dtype) -> np.dtype:
    """The float type in which elements of `dtype` are blended."""
    return F32 if dtype == F32 or dtype.itemsize < 4 else F64


def weighted(x: Tensor, leading: Shape, axes: Sequence[Taps], entries: Sequence[Shape]) -> Scalar:
    """One neighbour times its weight. `entries` has a subscript into each axis's tables."""
    places = [taps.places[entry] for taps, entry in zip(axes, entries, strict=True)]
    is_inside = all_of([place > OUTSIDE for place in places])
    dtype = working_type(x.dtype)
    weight = math.prod(cast(taps.weights[entry], dtype) for taps, entry in zip(axes, entries))
    return cast(when(is_inside, x[(*leading, *places)], 0), dtype) * weight


def interpolated(
    build: Builder, x: Tensor, shape: Shape, axes: Sequence[Taps], point: Callable[[Shape], Shape]
) -> Tensor:
    """Samples each channel of each image. `point` finds an element of the result in the tables."""

    def term(i: Shape, k: Shape) -> Scalar:
        return weighted(x, i[:2], axes, [(tap, *point(i)) for tap in k])

    return build.reduce(shape, [taps.places.shape[0] for taps in axes], "add", term)


def sampled(
    build: Builder,
    x: Tensor,
    grid: Tensor,
    *,
    filter: Filter | None,
    padding: str,
    is_aligned: bool,
) -> Tensor:
    """Images at a grid's points, which run from -1 to 1 and have the last axis first.

    `padding` is "zeros", "border" or "reflection". Without a filter, the nearest element is taken.
    """
    rank = x.rank - 2
    require_rank(x, 3)
    require_shape(build, grid, (x.shape[0], *[None] * rank, rank), "the grid")
    shape = (*x.shape[:2], *grid.shape[1:-1])
    has_pixels = less(0, x.size) | equal(product(shape), 0)
    build.check(has_pixels, "an empty image cannot be sampled")

    def neighbours(axis: int) -> Taps:
        size = x.shape[2 + axis]

        def coordinate(i: Shape) -> Scalar:
            unit = grid[(*i, rank - 1 - axis)] + 1
            return unit / 2 * (size - 1) if is_aligned else (unit * size - 1) / 2

        edges = {
            "zeros": or_outside(size),
            "border": clamped(size),
            "reflection": _reflected(size, is_aligned),
        }
        return Taps.around(build, grid.shape[:-1], coordinate, filter, edges[padding])

    axes = list(map(neighbours, range(rank)))
    if filter is not None:
        return interpolated(build, x, shape, axes, lambda i: (i[0], *i[2:]))

    def nearest(i: Shape) -> Scalar:
        places = [taps.places[(0, i[0], *i[2:])] for taps in axes]
        return when(all_of([place > OUTSIDE for place in places]), x[(*i[:2], *places)], 0)

    return build.compute(shape, nearest)


def _reflected(size: Dim, is_aligned: bool) -> Placing:
    """The mirrors stand on the outermost elements if aligned, and otherwise just beyond them."""
    gap = 0 if is_aligned else 1
    period = maximum(2 * (size - 1 + gap), 1)

    def placed(place: Scalar) -> Scalar:
        folded = apply("rem", select(place < 0, -place - gap, place), period)
        return apply("min", folded, period - gap - folded)

    return placed
