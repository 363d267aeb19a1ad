"""Operators that resize, sample and crop images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import (
    Const,
    Scalar,
    Tensor,
    all_of,
    cast,
    const,
    equal,
    less,
    select,
)
from occ.ir.semantics import F32, F64, I64
from occ.ops.axes import normal_axes
from occ.ops.builder import Builder
from occ.ops.checks import require_shape
from occ.ops.interpolation import LINEAR, cubic, sampled
from occ.ops.padding import shifted
from occ.ops.resize import CENTRED, ROUNDINGS, Axis, resize_blended, resize_nearest

_CROP = "tf_crop_and_resize"
_TRANSFORMS = (*CENTRED, "align_corners", "asymmetric", "tf_half_pixel_for_nn", _CROP)
_MAX_EXACT_DENOMINATOR = 256


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(node: Node, x: Tensor, scales: Tensor | None = None) -> Tensor:
    if scales is None:
        scales = node.build.constant(np.array(node.reals("scales"), F32))
    axes = _scaled_axes(node.build, x, range(x.rank), scales)
    if node.choice("mode", "nearest", "linear") == "linear":
        return resize_blended(node.build, x, axes, LINEAR)
    return resize_nearest(node.build, x, axes, None)


@operator("Resize", since=11)
def resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> Tensor:
    build, mode = node.build, node.choice("mode", "nearest", "linear", "cubic")
    rounding, slope = node.choice("nearest_mode", *ROUNDINGS), node.real("cubic_coeff_a")
    antialias, exclude_outside = node.flag("antialias"), node.flag("exclude_outside")
    axes, fill = _read_axes(node, x, roi, scales, sizes), node.real("extrapolation_value")
    if mode == "nearest":
        y = resize_nearest(build, x, axes, rounding)
    else:
        filter = LINEAR if mode == "linear" else cubic(slope)
        y = resize_blended(
            build, x, axes, filter, antialias=antialias, exclude_outside=exclude_outside
        )
    tests = {k: _is_inside(build, axis) for k, axis in axes.items() if axis.region}
    if not tests:
        return y
    filler = cast(const(fill, F32), y.dtype)
    return build.compute(
        y.shape, lambda i: select(all_of([test[i[k]] for k, test in tests.items()]), y[i], filler)
    )


def _read_axes(
    node: Node, x: Tensor, roi: Tensor | None, scales: Tensor | None, sizes: Tensor | None
) -> dict[int, Axis]:
    build, transform = node.build, node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    listed = normal_axes(node.integers("axes", ()) or tuple(range(x.rank)), x.rank)
    if sizes is not None and sizes.size != 0:
        if scales is not None:
            build.check(equal(scales.size, 0), "it has both scales and sizes")
        axes = _sized_axes(build, x, listed, sizes, policy)
    elif scales is not None:
        axes = _scaled_axes(build, x, listed, scales)
    else:
        raise OccError("it has neither scales nor sizes")
    axes = {k: replace(axis, transform=transform) for k, axis in axes.items()}
    if transform != _CROP:
        return axes
    if roi is None:
        raise OccError(f"{_CROP} needs a region of interest")
    ends = [cast(end, F64) for end in _numbers(build, roi, 2 * len(listed), "region's ends")]
    for k, start, end in zip(listed, ends, ends[len(listed) :]):
        is_whole = start is const(0, F64) and end is const(1, F64)
        axes[k] = (
            replace(axes[k], transform="align_corners")
            if is_whole
            else replace(axes[k], region=(start, end))
        )
    return axes


def _numbers(build: Builder, x: Tensor, count: int, what: str) -> list[Scalar]:
    if x.rank != 1:
        raise OccError(f"the {what} must have rank 1, not {x.rank}")
    build.check(equal(x.size, count), f"the {what} must be {count} numbers, not {{}}", x.size)
    return [build.known(x[k]) for k in range(count)]


def _scaled_axes(
    build: Builder, x: Tensor, listed: Sequence[int], scales: Tensor
) -> dict[int, Axis]:
    def scaled(size: Dim, scale: Scalar) -> Axis:
        build.check((scale > 0) & (scale < np.inf), "a scale must be positive and finite")
        over, under = scale.value.item().as_integer_ratio() if isinstance(scale, Const) else (0, 0)
        if 0 < under <= _MAX_EXACT_DENOMINATOR:
            output = size * over // under
        else:
            # In the scale's own precision, where 10 * 0.7 is 7.
            output = build.dim(cast(cast(size, F32) * scale, I64))
        output = build.size(output, "an output dimension")
        return Axis(size, output, cast(scale, F64), const(1, F64), is_single=True)

    numbers = _numbers(build, scales, len(listed), "scales")
    return {k: scaled(x.shape[k], scale) for k, scale in zip(listed, numbers)}


def _sized_axes(
    build: Builder, x: Tensor, listed: Sequence[int], sizes: Tensor, policy: str
) -> dict[int, Axis]:
    outputs = build.shape([build.dim(n) for n in _numbers(build, sizes, len(listed), "sizes")])
    ratios = [(cast(n, F64), cast(x.shape[k], F64)) for k, n in zip(listed, outputs)]
    if policy != "stretch":

        def preferred(a: tuple[Scalar, Scalar], b: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
            keeps = (a[0] * b[1] <= b[0] * a[1]) ^ const(policy == "not_smaller", np.dtype(bool))
            return select(keeps, a[0], b[0]), select(keeps, a[1], b[1])

        over, under = reduce(preferred, ratios)
        ratios = [(over, under)] * len(listed)
        rounded = [cast(over * x.shape[k] / under + 0.5, I64) for k in listed]
        outputs = build.shape(list(map(build.dim, rounded)))
    for k, output in zip(listed, outputs):
        build.check(less(0, x.shape[k]) | equal(output, 0), "an empty axis cannot grow")
    return {k: Axis(x.shape[k], n, *ratio) for k, n, ratio in zip(listed, outputs, ratios)}


def _is_inside(build: Builder, axis: Axis) -> Tensor:
    def test(i: Shape) -> Scalar:
        return (axis.coordinate(i[0]) >= 0) & (axis.coordinate(i[0]) <= axis.size - 1)

    return build.compute((axis.output,), test)


_FILTERS = {"linear": LINEAR, "nearest": None, "cubic": cubic(-0.75)}


@operator("GridSample")
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    modes = _FILTERS if node.version >= 20 else ("bilinear", "nearest", "bicubic")
    filter = _FILTERS[node.choice("mode", *modes).removeprefix("bi")]
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    is_aligned = node.flag("align_corners")
    return sampled(node.build, x, grid, filter=filter, padding=padding, is_aligned=is_aligned)


@operator("AffineGrid")
def affine_grid(node: Node, theta: Tensor, size: Tensor) -> Tensor:
    build, is_aligned = node.build, node.flag("align_corners")
    image = build.dims(size, "the size")
    if (rank := len(image) - 2) not in (2, 3):
        raise OccError(f"the size must have 4 or 5 numbers, not {len(image)}")
    require_shape(build, theta, (image[0], rank, rank + 1), "theta")
    shape = build.shape((theta.shape[0], *image[2:], rank))

    def positions(count: Dim) -> Tensor:
        def position(i: Shape) -> Scalar:
            if is_aligned:
                return cast(cast(2 * i[0], F64) / maximum(count - 1, 1) - 1, theta.dtype)
            return cast(cast(2 * i[0] + 1, F64) / count - 1, theta.dtype)

        return build.compute((count,), position)

    axes = list(map(positions, shape[1:-1]))

    def coordinate(i: Shape) -> Scalar:
        point = [table[place] for table, place in zip(axes, i[1:])][::-1]
        terms = (theta[i[0], i[-1], k] * value for k, value in enumerate(point))
        return sum(terms, theta[i[0], i[-1], rank])

    return build.compute(shape, coordinate)


@operator("CenterCropPad")
def center_crop_pad(node: Node, x: Tensor, sizes: Tensor) -> Tensor:
    axes = normal_axes(node.integers("axes", range(x.rank)), x.rank)
    require_shape(node.build, sizes, (len(axes),), "the shape")
    wanted = dict(zip(axes, node.build.dims(sizes, "the shape")))
    shape = node.build.shape([wanted.get(axis, size) for axis, size in enumerate(x.shape)])
    offsets = [
        maximum(new - old, 0) // 2 - maximum(old - new, 0) // 2 for new, old in zip(shape, x.shape)
    ]
    return shifted(node.build, x, offsets, shape)
