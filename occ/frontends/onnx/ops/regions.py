"""Pooling over regions of interest."""

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.convolution import read_steps
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, all_of, apply, as_index, cast, equal, less, select, when
from occ.ir.semantics import I64
from occ.ops.activations import clamp
from occ.ops.builder import Builder
from occ.ops.checks import require_shape
from occ.ops.interpolation import OUTSIDE, Taps, clamped, weighted


@operator("RoiAlign")
def roi_align(node: Node, x: Tensor, regions: Tensor, images: Tensor) -> Tensor:
    build, is_mean = node.build, node.choice("mode", "avg", "max") == "avg"
    require_shape(build, x, [None] * 4, "the input")
    require_shape(build, regions, (None, 4), "the regions")
    require_shape(build, images, regions.shape[:1], "the batch indices")
    bins = node.integer("output_height"), node.integer("output_width")
    if min(bins) < 1:
        raise OccError(f"the output's height and width must be positive, not {list(bins)}")
    image = build.check_indices(images, x.shape[0])
    axes = [_samples(node, regions, 1 - k, x.shape[2 + k], bins[k], is_mean) for k in range(2)]

    def term(i: Shape, k: Shape) -> Scalar:
        entries = [(*k[:2], i[0], i[2]), (*k[2:], i[0], i[3])]
        return weighted(x, (as_index(image(images[i[0]])), i[1]), axes, entries)

    extents = [extent for taps in axes for extent in taps.places.shape[:2]]
    shape = (regions.shape[0], x.shape[1], *bins)
    return build.reduce(shape, extents, "add" if is_mean else "max", term)


@operator("MaxRoiPool")
def max_roi_pool(node: Node, x: Tensor, regions: Tensor) -> Tensor:
    build, scale = node.build, node.real("spatial_scale")
    require_shape(build, x, [None] * 4, "the input")
    require_shape(build, regions, (None, 5), "the regions")
    count, bins = regions.shape[0], read_steps(node, "pooled_shape", 2, 1)
    images = build.compute((count,), lambda i: cast(regions[i[0], 0], I64))
    image = build.check_indices(images, x.shape[0])

    def corner(region: Dim, column: int) -> Scalar:
        exact = regions[region, column] * scale
        return apply("trunc", exact + apply("copysign", 0.5, exact))

    def spans(axis: int) -> tuple[Tensor, Tensor]:
        """Where each bin of each region starts, and its length."""

        def edge(region: Dim, bin: Dim, rounding: str) -> Scalar:
            start, end = corner(region, 2 - axis), corner(region, 4 - axis)
            step = apply("max", end - start + 1, 1) / bins[axis]
            return clamp(cast(apply(rounding, step * bin) + start, I64), 0, x.shape[2 + axis])

        starts = build.compute((count, bins[axis]), lambda i: edge(i[0], i[1], "floor"))
        return starts, build.compute(
            starts.shape, lambda i: edge(i[0], i[1] + 1, "ceil") - starts[i]
        )

    starts, lengths = zip(spans(0), spans(1))

    def term(i: Shape, k: Shape) -> Scalar:
        places = [starts[axis][i[0], i[2 + axis]] + k[axis] for axis in range(2)]
        sizes = [lengths[axis][i[0], i[2 + axis]] for axis in range(2)]
        is_filled = all_of([size > 0 for size in sizes])
        pixel = x[(image(images[i[0]]), i[1], *places)]
        nothing = select(is_filled, cast(-np.inf, x.dtype), 0)
        return when(all_of(list(map(less, k, sizes))), pixel, nothing)

    extents = [_longest(build, table) for table in lengths]
    return build.reduce((count, x.shape[1], *bins), extents, "max", term)


def _longest(build: Builder, lengths: Tensor) -> Dim:
    """At least 1."""
    largest = build.reduce((), lengths.shape, "max", lambda _, k: lengths[k])
    return maximum(build.size(build.dim(apply("max", largest[()], 1)), "a bin's size"), 1)


def _samples(node: Node, regions: Tensor, column: int, size: Dim, bins: int, is_mean: bool) -> Taps:
    """The tables are (sample, neighbour, region, bin), for as many samples as any bin has."""
    build, dtype, scale = node.build, regions.dtype, node.real("spatial_scale")
    transform = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    shift = 0.5 if transform == "half_pixel" else 0
    if (ratio := node.integer("sampling_ratio")) < 0:
        raise OccError(f"'sampling_ratio' is {ratio}, which is negative")

    def span(region: Dim) -> tuple[Scalar, Scalar]:
        start, end = (regions[region, k] * scale - shift for k in (column, column + 2))
        return start, (end - start if shift else apply("max", end - start, 1)) / bins

    counts = build.compute(
        regions.shape[:1], lambda i: cast(ratio or apply("ceil", span(i[0])[1]), I64)
    )

    def entry(i: Shape) -> tuple[Scalar, Scalar]:
        sample, neighbour, region, bin = i
        (start, step), count = span(region), counts[region]
        # Beyond a bin's own samples, a maximum repeats the last one and a mean takes none.
        is_taken = less(sample if is_mean else 0, count)
        position = cast(apply("min", sample, count - 1), dtype) + 0.5
        divisor = cast(apply("max", count, 1), dtype)
        exact = start + step * bin + position * step / divisor
        is_taken &= (exact >= -1) & (exact <= size) & less(0, size)
        exact = clamp(exact, 0, size - 1)
        whole = apply("floor", exact)
        weight = select(equal(neighbour, 0), 1 - (exact - whole), exact - whole)
        place = clamped(size)(cast(whole, I64) + neighbour)
        weight = weight / divisor if is_mean else weight
        return select(is_taken, place, OUTSIDE), select(is_taken, weight, 0)

    shape = build.shape((ratio or _longest(build, counts), 2, regions.shape[0], bins))
    return Taps(
        build.compute(shape, lambda i: entry(i)[0]), build.compute(shape, lambda i: entry(i)[1])
    )
