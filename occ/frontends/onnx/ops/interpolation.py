"""Reading a tensor between its elements, one axis at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from occ.frontends.onnx.ops.activations import clamp
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, all_of, apply, cast, const, select, when, within
from occ.ir.semantics import F32, F64, I64
from occ.ops.builder import Builder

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
