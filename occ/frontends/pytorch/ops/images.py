"""Pooling and resampling."""

import math
import re
from typing import Any

from occ.errors import OccError
from occ.frontends.onnx.ops.interpolation import LINEAR, cubic
from occ.frontends.onnx.ops.reductions import mean_along
from occ.frontends.onnx.ops.resize import resampled
from occ.frontends.pytorch.call import Call, per_axis
from occ.frontends.pytorch.registry import aten
from occ.ir.index import INT64_MAX, Dim, Shape, ceildiv, flatten, maximum, minimum, product
from occ.ir.scalar import Scalar, Tensor, all_of, apply, cast, equal, less, select, when, within
from occ.ir.semantics import F32, F64, I64

_RANKS = (1, 2, 3)
_SMALL_IMAGE = 128  # height plus width


def _rank(call: Call) -> int:
    found = re.search(r"(\d)d", call.name)
    assert found
    return int(found[1])


def _pool(
    call: Call, operator: str, x: Tensor, kernel: Any, strides: Any, padding: Any, **attributes: Any
) -> list[Tensor]:
    rank = _rank(call)
    batched = call.build.reshape(x, (1,) * (rank + 2 - x.rank) + x.shape)
    attributes["kernel_shape"], attributes["pads"] = (
        per_axis(kernel, rank),
        per_axis(padding, rank) * 2,
    )
    results = call.onnx(operator, batched, strides=per_axis(strides or kernel, rank), **attributes)
    return [call.build.reshape(y, y.shape[-x.rank :]) for y in results]


@aten(*(f"max_pool{rank}d{suffix}" for rank in _RANKS for suffix in ("", "_with_indices")))
def max_pool(call: Call, x: Tensor, *options: Any) -> Any:
    kernel, strides, padding, dilations, rounds_up = options
    attributes = {"dilations": per_axis(dilations, _rank(call)), "ceil_mode": int(rounds_up)}
    count = 1 + any(call.wanted[1:])
    y, *offsets = _pool(call, "MaxPool", x, kernel, strides, padding, outputs=count, **attributes)
    plane = product(x.shape[-_rank(call) :])
    indices = [call.build.map(lambda offset: apply("rem", offset, plane), each) for each in offsets]
    return (y, *indices) if len(call.types) > 1 else y


@aten(*(f"avg_pool{rank}d" for rank in _RANKS))
def average_pool(call: Call, x: Tensor, *options: Any) -> Tensor:
    kernel, strides, padding, rounds_up, counts_padding = options[:5]
    divisor = options[5] if options[5:] else None
    attributes = {"ceil_mode": int(rounds_up), "count_include_pad": int(counts_padding)}
    (means,) = _pool(call, "AveragePool", x, kernel, strides, padding, **attributes)
    if divisor is None:
        return means
    rank = _rank(call)
    kernel, strides, padding = (per_axis(v, rank) for v in (kernel, strides or kernel, padding))

    def term(i: Shape, taps: Shape) -> Scalar:
        at = [k * step - pad + tap for k, step, pad, tap in zip(i[-rank:], strides, padding, taps)]
        return when(all_of(list(map(within, at, x.shape[-rank:]))), x[(*i[:-rank], *at)], 0)

    totals = call.build.reduce(means.shape, kernel, "add", term)
    return call.build.map(lambda total: total / divisor, totals)


class _Bins:
    """The windows of an adaptive pool. Past the end of a short one, a tap repeats its last."""

    def __init__(self, call: Call, x: Tensor, sizes: Any) -> None:
        self.rank = rank = _rank(call)
        self.axes = list(zip(x.shape[-rank:], call.build.shape(per_axis(sizes, rank)), strict=True))
        for size, _ in self.axes:
            call.build.check(less(0, size), "an axis is empty")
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


@aten(*(f"{prefix}adaptive_avg_pool{rank}d" for rank in _RANKS for prefix in ("", "_")))
def adaptive_average_pool(call: Call, x: Tensor, sizes: Any) -> Tensor:
    build, bins = call.build, _Bins(call, x, sizes)
    if all(count == 1 for _, count in bins.axes):
        return mean_along(build, x, range(x.rank - bins.rank, x.rank))

    def term(i: Shape, taps: Shape) -> Scalar:
        inside = [less(start + k, end) for k, (start, end) in zip(taps, bins.bounds(i))]
        return select(all_of(inside), x[bins.source(i, taps)], 0)

    totals = build.reduce(bins.shape, bins.taps, "add", term)
    return build.compute(
        bins.shape, lambda i: totals[i] / product([end - start for start, end in bins.bounds(i)])
    )


@aten(*(f"adaptive_max_pool{rank}d" for rank in _RANKS))
def adaptive_max_pool(call: Call, x: Tensor, sizes: Any) -> tuple[Tensor, Tensor]:
    build, bins = call.build, _Bins(call, x, sizes)
    largest = build.reduce(bins.shape, bins.taps, "max", lambda i, k: x[bins.source(i, k)])

    def candidate(i: Shape, taps: Shape) -> Scalar:
        at = bins.source(i, taps)
        offset = flatten(at[-bins.rank :], x.shape[-bins.rank :])
        return select(equal(x[at], largest[i]) | ~equal(x[at], x[at]), offset, INT64_MAX)

    return largest, build.reduce(bins.shape, bins.taps, "min", candidate)


def _sizes_and_scales(call: Call, x: Tensor, sizes: Any, scales: list[Any]) -> tuple[Shape, list]:
    """`.vec` overloads take the scales as one list, and the sizes only in their absence."""
    given = (scales[0] if call.name.endswith(".vec") else scales) or [None] * (x.rank - 2)

    def scaled(size: Dim, scale: float) -> Dim:
        over, under = float(scale).as_integer_ratio()
        is_exact = under <= 256
        return size * over // under if is_exact else call.build.dim(cast(size, F64) * scale)

    return call.build.shape(sizes or list(map(scaled, x.shape[2:], given))), given


@aten(
    *(
        f"{name}{rank}d{overload}"
        for name in ("upsample_nearest", "_upsample_nearest_exact")
        for rank in _RANKS
        for overload in ("", ".vec")
    )
)
def nearest(call: Call, x: Tensor, sizes: Any, *scales: Any) -> Tensor:
    build, (shape, given) = call.build, _sizes_and_scales(call, x, sizes, list(scales))
    centre = 0.5 if "exact" in call.name else 0.0

    def source(size: Dim, count: Dim, scale: float | None) -> Any:
        build.check(less(0, size), "an axis is empty")
        factor = count // size
        if isinstance(factor, int) and factor * size == count and scale in (None, factor):
            return lambda k: k // factor
        step = cast(size, F32) / cast(count, F32) if scale is None else cast(1 / scale, F32)
        if scale is not None and len(shape) == 2 and not centre:
            # For a small image, PyTorch ignores a scale that rounds to the size or to its double.
            is_whole = equal(count, size) | equal(count, 2 * size)
            is_small = apply("le", shape[0] + shape[1], _SMALL_IMAGE)
            step = select(is_whole & is_small, cast(size, F32) / cast(count, F32), step)
        table = build.compute(
            (count,), lambda i: apply("min", cast((cast(i[0], F32) + centre) * step, I64), size - 1)
        )
        return table.__getitem__

    sources = list(map(source, x.shape[2:], shape, given))
    return build.compute(
        (*x.shape[:2], *shape), lambda i: x[(*i[:2], *(f(k) for f, k in zip(sources, i[2:])))]
    )


@aten(
    *(
        f"{name}{overload}"
        for name in (
            *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
            *("upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
        )
        for overload in ("", ".vec")
    )
)
def interpolate(call: Call, x: Tensor, sizes: Any, aligns_corners: bool, *scales: Any) -> Tensor:
    if x.dtype.kind != "f":
        raise OccError(f"it interpolates floats, and not {x.dtype}")
    build, (shape, given) = call.build, _sizes_and_scales(call, x, sizes, list(scales))
    smooths, is_cubic = "_aa" in call.name, "cubic" in call.name

    def factor(size: Dim, count: Dim, scale: float | None) -> Scalar | None:
        """An axis that keeps its size is copied, except by the plain cubic filter."""
        if aligns_corners and smooths:  # only the scale is the corners'; centres stay centres
            return select(equal(count, 1), math.inf, cast(count - 1, F64) / (size - 1))
        if scale is None or aligns_corners:
            return None
        may_copy = (bool(sizes) or 1 < scale < 2) and (smooths or not is_cubic)
        return select(equal(size, count) & may_copy, 1, cast(scale, F64))

    outputs = dict(enumerate(zip(shape, map(factor, x.shape[2:], shape, given)), 2))
    filter = cubic(-0.5 if smooths else -0.75) if is_cubic else LINEAR
    transform = "align_corners" if aligns_corners and not smooths else "half_pixel"
    return resampled(build, x, outputs, transform, filter, smooths)


def _reflected(x: Scalar) -> Scalar:
    """A coordinate, mirrored at -1 and 1 until it lies between them."""
    folded = apply("rem", abs(x + 1), 4)
    return select(abs(x) <= 1, x, apply("min", folded, 4 - folded) - 1)


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    call: Call, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool
) -> Tensor:
    attributes: dict[str, Any] = {
        "mode": ("linear", "nearest", "cubic")[mode],
        "padding_mode": ("zeros", "border", "reflection")[padding],
    }
    if attributes == {"mode": "nearest", "padding_mode": "reflection"}:
        # ONNX rounds and then reflects, which settles a tie the other way.
        grid, attributes["padding_mode"] = call.build.map(_reflected, grid), "border"
    return call.onnx("GridSample", x, grid, align_corners=int(aligns), **attributes)[0]


@aten("col2im")
def fold(call: Call, x: Tensor, image: Any, kernel: Any, *options: Any) -> Tensor:
    build, (dilations, padding, strides) = call.build, (per_axis(each, 2) for each in options)
    columns = build.reshape(x, (1,) * (3 - x.rank) + x.shape)
    shapes = (build.vector(per_axis(each, 2)) for each in (image, kernel))
    (y,) = call.onnx(
        "Col2Im", columns, *shapes, dilations=dilations, pads=padding * 2, strides=strides
    )
    return build.reshape(y, y.shape[-x.rank - 1 :])
