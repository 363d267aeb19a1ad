"""Sampling images on a grid, and cutting out their centres."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.interpolation import (
    LINEAR,
    OUTSIDE,
    Placing,
    Taps,
    clamped,
    cubic,
    interpolated,
    or_outside,
)
from occ.frontends.onnx.ops.windows import shifted
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum, product
from occ.ir.scalar import Scalar, Tensor, all_of, apply, cast, equal, less, select, when
from occ.ir.semantics import F64
from occ.ops.axes import normal_axes
from occ.ops.checks import require_rank, require_shape

_FILTERS = {"linear": LINEAR, "nearest": None, "cubic": cubic(-0.75)}


@operator("GridSample")
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    build, rank, is_aligned = node.build, x.rank - 2, node.flag("align_corners")
    modes = _FILTERS if node.version >= 20 else ("bilinear", "nearest", "bicubic")
    filter = _FILTERS[node.choice("mode", *modes).removeprefix("bi")]
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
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


def _reflected(size: Dim, is_aligned: bool) -> Placing:
    """The mirrors stand on the outermost elements if aligned, and otherwise just beyond them."""
    gap = 0 if is_aligned else 1
    period = maximum(2 * (size - 1 + gap), 1)

    def placed(place: Scalar) -> Scalar:
        folded = apply("rem", select(place < 0, -place - gap, place), period)
        return apply("min", folded, period - gap - folded)

    return placed
