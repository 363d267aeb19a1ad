"""Pooling and resampling."""

import math
import re
from collections.abc import Iterable
from typing import Any

from occ.errors import OccError
from occ.frontends.pytorch.call import Call, per_axis, window_of
from occ.frontends.pytorch.registry import aten
from occ.ir.index import INT64_MAX, Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select
from occ.ir.semantics import F32, F64, I64
from occ.ops.interpolation import LINEAR, cubic, sampled
from occ.ops.pooling import adaptive_maxima, adaptive_means, maximum_offsets, pooled, window_means
from occ.ops.resize import Axis, resize_blended
from occ.ops.transposed_convolution import fold_columns
from occ.ops.windows import Window

_RANKS = (1, 2, 3)
_NEAREST = ("upsample_nearest", "_upsample_nearest_exact")
_BLENDED = ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"]
_BLENDED += ["upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"]
_SMALL_IMAGE = 128  # height plus width


def _rank(call: Call) -> int:
    found = re.search(r"(\d)d", call.name)
    assert found
    return int(found[1])


def _windowed(
    call: Call, x: Tensor, kernel: Any, stride: Any, *options: Any
) -> tuple[Tensor, Window]:
    """The input with a batch axis, and the pool's window."""
    build, rank = call.build, _rank(call)
    batched = build.reshape(x, (1,) * (rank + 2 - x.rank) + x.shape)
    return batched, window_of(
        build, batched.shape[2:], per_axis(kernel, rank), stride or kernel, *options
    )


@aten(*(f"max_pool{rank}d{suffix}" for rank in _RANKS for suffix in ("", "_with_indices")))
def max_pool(call: Call, x: Tensor, *options: Any) -> Any:
    build, (batched, window) = call.build, _windowed(call, x, *options)
    results = [largest := pooled(build, batched, window, "max")]
    if any(call.wanted[1:]):
        offsets = maximum_offsets(build, batched, window, largest)
        results.append(build.map(lambda at: select(at < INT64_MAX, at, -1), offsets))
    results = [build.reshape(y, y.shape[-x.rank :]) for y in results]
    return results if len(call.types) > 1 else results[0]


@aten(*(f"avg_pool{rank}d" for rank in _RANKS))
def average_pool(call: Call, x: Tensor, *options: Any) -> Tensor:
    kernel, stride, padding, ceil_mode, counts_padding = options[:5]
    divisor = options[5] if len(options) > 5 else None
    batched, window = _windowed(call, x, kernel, stride, padding, 1, ceil_mode)
    y = window_means(call.build, batched, window, counts_padding=counts_padding, divisor=divisor)
    return call.build.reshape(y, y.shape[-x.rank :])


@aten(*(f"{prefix}adaptive_avg_pool{rank}d" for rank in _RANKS for prefix in ("", "_")))
def adaptive_average_pool(call: Call, x: Tensor, sizes: Any) -> Tensor:
    return adaptive_means(call.build, x, per_axis(sizes, _rank(call)))


@aten(*(f"adaptive_max_pool{rank}d" for rank in _RANKS))
def adaptive_max_pool(call: Call, x: Tensor, sizes: Any) -> tuple[Tensor, Tensor]:
    return adaptive_maxima(call.build, x, per_axis(sizes, _rank(call)))


def _overloads(names: Iterable[str]) -> list[str]:
    return [name + overload for name in names for overload in ("", ".vec")]


def _sizes_and_scales(call: Call, x: Tensor, sizes: Any, scales: list[Any]) -> tuple[Shape, list]:
    """`.vec` overloads take the scales as one list, and the sizes only in their absence."""
    given = (scales[0] if call.name.endswith(".vec") else scales) or [None] * (x.rank - 2)

    def scaled(size: Dim, scale: float) -> Dim:
        over, under = float(scale).as_integer_ratio()
        is_exact = under <= 256
        return size * over // under if is_exact else call.build.dim(cast(size, F64) * scale)

    return call.build.shape(sizes or list(map(scaled, x.shape[2:], given))), given


@aten(*_overloads(f"{name}{rank}d" for name in _NEAREST for rank in _RANKS))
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


@aten(*_overloads(_BLENDED))
def interpolate(call: Call, x: Tensor, sizes: Any, aligns_corners: bool, *scales: Any) -> Tensor:
    if x.dtype.kind != "f":
        raise OccError(f"it interpolates floats, and not {x.dtype}")
    build, (shape, given) = call.build, _sizes_and_scales(call, x, sizes, list(scales))
    smooths, is_cubic = "_aa" in call.name, "cubic" in call.name

    def axis(size: Dim, count: Dim, scale: float | None) -> Axis:
        """An axis that keeps its size is copied, except by the plain cubic filter."""
        build.check(less(0, size) | equal(count, 0), "an empty axis cannot grow")
        if aligns_corners and smooths:  # only the scale is the corners'; centres stay centres
            factor = select(equal(count, 1), math.inf, cast(count - 1, F64) / (size - 1))
        elif scale is None or aligns_corners:
            return Axis(size, count, cast(count, F64), cast(size, F64), transform=transform)
        else:
            may_copy = (bool(sizes) or 1 < scale < 2) and (smooths or not is_cubic)
            factor = select(equal(size, count) & may_copy, 1, cast(scale, F64))
        return Axis(size, count, factor, cast(1, F64), transform=transform)

    filter = cubic(-0.5 if smooths else -0.75) if is_cubic else LINEAR
    transform = "align_corners" if aligns_corners and not smooths else "half_pixel"
    axes = dict(enumerate(map(axis, x.shape[2:], shape, given), 2))
    return resize_blended(build, x, axes, filter, antialias=smooths, exclude_outside=smooths)


def _reflected(x: Scalar) -> Scalar:
    """A coordinate, mirrored at -1 and 1 until it lies between them."""
    folded = apply("rem", abs(x + 1), 4)
    return select(abs(x) <= 1, x, apply("min", folded, 4 - folded) - 1)


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    call: Call, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool
) -> Tensor:
    filter, edges = (LINEAR, None, cubic(-0.75))[mode], ("zeros", "border", "reflection")[padding]
    if filter is None and edges == "reflection":
        # PyTorch reflects before it rounds, which settles a tie the other way.
        grid, edges = call.build.map(_reflected, grid), "border"
    return sampled(call.build, x, grid, filter=filter, padding=edges, is_aligned=aligns)


@aten("col2im")
def fold(
    call: Call, x: Tensor, sizes: Any, kernel: Any, dilation: Any, padding: Any, stride: Any
) -> Tensor:
    build, (image, block) = call.build, (call.build.shape(per_axis(n, 2)) for n in (sizes, kernel))
    window = window_of(build, image, block, stride, padding, dilation)
    y = fold_columns(build, build.reshape(x, (1,) * (3 - x.rank) + x.shape), image, window)
    return build.reshape(y, y.shape[-x.rank - 1 :])
