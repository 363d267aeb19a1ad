"""The `quantized_decomposed` operators, in which torch.export's quantisers leave a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from occ.frontends.pytorch.call import Call, axis_of, fixed
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Shape, product
from occ.ir.ranges import whole_range
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import F32, F64, I64
from occ.ops.activations import clamp
from occ.ops.builder import replaced
from occ.ops.checks import equal_share, require_rank
from occ.ops.quantization import dequantized, quantized_between

Spread = Callable[[Tensor, str], Callable[[Shape], Scalar]]  # each element's scale or zero point


def _operator(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return aten(*(f"quantized_decomposed.{name}" for name in names))


def _spread(call: Call, shape: Shape, place: Callable[[Shape], Shape]) -> Spread:
    def spread(given: Tensor, what: str) -> Callable[[Shape], Scalar]:
        count = product(shape)
        call.build.check(
            equal(given.size, count), f"there must be {{}} {what}, not {{}}", count, given.size
        )
        shaped = call.build.reshape(given, shape)
        return lambda i: call.build.known(shaped[place(i)])

    return spread


def _by_channel(call: Call, x: Tensor, dim: int) -> Spread:
    axis = axis_of(x, dim)
    return _spread(call, x.shape[axis : axis + 1], lambda i: i[axis : axis + 1])


def _by_group(call: Call, x: Tensor, size: Any) -> Spread:
    require_rank(x, 1)
    if isinstance(length := x.shape[-1], int):
        size = max(min(fixed(size, "the size of a group"), length), 1)
    groups = equal_share(call.build, length, size, "columns")
    return _spread(call, replaced(x.shape, x.rank - 1, groups), lambda i: (*i[:-1], i[-1] // size))


def _by_token(call: Call, x: Tensor) -> Spread:
    return _spread(call, x.shape[:-1], lambda i: i[:-1])


def _as_tensor(call: Call, x: Any, dtype: np.dtype) -> Tensor:
    return x if isinstance(x, Tensor) else call.build.full((), cast(x, dtype), dtype)


def _quantize(
    call: Call,
    x: Tensor,
    scales: Tensor,
    zeros: Tensor,
    low: Any,
    high: Any,
    spread: Spread,
    rounds_first: bool = True,
) -> Tensor:
    """PyTorch multiplies by the reciprocal, in float64 if there are several scales of that type."""
    low, high = (
        fixed(call.build.item(n, "a limit") if isinstance(n, Tensor) else n, "the range")
        for n in (low, high)
    )
    wide = F64 if scales.dtype == F64 and "per_tensor" not in call.name else F32
    inverses = call.build.map(
        lambda s: cast(1 / cast(s, F64 if "per_tensor" in call.name else wide), wide), scales
    )
    inverse_at, zero_at = spread(inverses, "scales"), spread(zeros, "zero points")

    def element(i: Shape) -> Scalar:
        steps, zero = cast(x[i], wide) * inverse_at(i), zero_at(i)
        if (
            call.dtype.kind != "f"
            and call.dtype.itemsize <= 2
            and rounds_first
            and zero.dtype.kind != "f"
        ):
            return quantized_between(steps, zero, call.dtype, low, high)
        if rounds_first:
            return cast(clamp(apply("roundeven", steps) + cast(zero, wide), low, high), call.dtype)
        return cast(clamp(apply("roundeven", steps + cast(zero, wide)), low, high), call.dtype)

    return call.build.compute(x.shape, element)


def _as_codes(call: Call, zeros: Tensor, dtype: np.dtype) -> Tensor:
    """Whole zero points in the codes' own type, as integer products take them."""
    build = call.build
    if "f" in (zeros.dtype.kind, dtype.kind) or zeros.dtype == dtype or dtype.itemsize > 2:
        return zeros
    low, high = whole_range(dtype)
    known = build.array(zeros)
    for side, pick in ("min", np.min), ("max", np.max):
        if known is None:
            found = cast(build.reduce((), zeros.shape, side, lambda _, k: zeros[k])[()], I64)
        else:
            found = cast(int(pick(known, initial=0)), I64)
        fits = low <= found if side == "min" else found <= high
        build.check(fits, f"the zero point {{}} is no {dtype}", found)
    return build.converted(zeros, dtype)


def _dequantize(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor | None, spread: Spread
) -> Tensor:
    build = call.build
    scale_at = spread(build.converted(scales, F32), "scales")
    zero_at = None if zeros is None else spread(_as_codes(call, zeros, x.dtype), "zero points")
    if zeros is None or zero_at is None or build.is_zero(zeros):
        return build.compute(x.shape, lambda i: dequantized(x[i], None, scale_at(i)))
    is_real = zeros.dtype.kind == "f"
    return build.compute(
        x.shape,
        lambda i: dequantized(cast(x[i], F32) if is_real else x[i], zero_at(i), scale_at(i)),
    )


_PER_TENSOR = ("per_tensor", "per_tensor.tensor", "per_tensor.tensor2")


@_operator(*(f"quantize_{name}" for name in _PER_TENSOR))
def quantize(call: Call, x: Tensor, scale: Any, zero: Any, low: Any, high: Any, _: int) -> Tensor:
    scale, zero = _as_tensor(call, scale, F64), _as_tensor(call, zero, I64)
    return _quantize(call, x, scale, zero, low, high, _spread(call, (), lambda _: ()))


@_operator(*(f"dequantize_{name}" for name in _PER_TENSOR))
def dequantize(call: Call, x: Tensor, scale: Any, zero: Any, *_: Any) -> Tensor:
    scale, zero = _as_tensor(call, scale, F64), _as_tensor(call, zero, I64)
    return _dequantize(call, x, scale, zero, _spread(call, (), lambda _: ()))


@_operator("quantize_per_channel")
def quantize_channels(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor, dim: int, low: int, high: int, _: int
) -> Tensor:
    return _quantize(call, x, scales, zeros, low, high, _by_channel(call, x, dim))


@_operator("dequantize_per_channel")
def dequantize_channels(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor | None, dim: int, *_: Any
) -> Tensor:
    return _dequantize(call, x, scales, zeros, _by_channel(call, x, dim))


@_operator("quantize_per_token", "quantize_per_channel_group")
def quantize_rows(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, _: int, *size: int
) -> Tensor:
    spread = _by_group(call, x, *size) if size else _by_token(call, x)
    return _quantize(call, x, scales, zeros, low, high, spread, rounds_first=False)


@_operator("dequantize_per_token")
def dequantize_tokens(call: Call, x: Tensor, scales: Tensor, zeros: Tensor, *_: Any) -> Tensor:
    return _dequantize(call, x, scales, zeros, _by_token(call, x))


@_operator("dequantize_per_channel_group")
def dequantize_groups(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor | None, *rest: Any
) -> Tensor:
    return _dequantize(call, x, scales, zeros, _by_group(call, x, rest[3]))


def _extremes(call: Call, x: Tensor, is_by_token: bool) -> list[Tensor]:
    """The least and the greatest element, with 0 among them."""
    build = call.build
    rows = x if is_by_token else build.reshape(x, (x.size,))
    return [
        build.map(
            lambda n, side=side: apply(side, n, 0), build.reduce_axes(rows, [rows.rank - 1], side)
        )
        for side in ("min", "max")
    ]


@_operator("choose_qparams.tensor", "choose_qparams_symmetric.tensor")
def choose_for_tensor(
    call: Call, x: Tensor, low: int, high: int, least: float, _: int
) -> list[Tensor]:
    build, ends, floor = call.build, _extremes(call, x, is_by_token=False), cast(least, F32)
    if "symmetric" in call.name:
        scale = build.map(
            lambda a, b: apply("max", apply("max", -a, b) / ((high - low) / 2), floor), *ends
        )
        return [scale, build.full((1,), 0 if low < 0 else 128)]
    scale = build.map(lambda a, b: apply("max", (b - a) / (high - low), floor), *ends)
    return [
        scale,
        build.map(lambda a, s: clamp(low - apply("roundeven", a / s), low, high), ends[0], scale),
    ]


@_operator("choose_qparams_per_token")
def choose_for_tokens(call: Call, x: Tensor, _: int) -> list[Tensor]:
    build, ends = call.build, _extremes(call, x, is_by_token=True)
    scales = build.map(lambda a, b: apply("max", apply("max", -a, b), 1e-5) / 127, *ends)
    return [scales, build.full(scales.shape, 0, F32)]


@_operator("choose_qparams_per_token_asymmetric", "_choose_qparams_per_token_asymmetric_impl")
def choose_with_zeros(call: Call, x: Tensor, _: int) -> list[Tensor]:
    build, ends = call.build, _extremes(call, x, is_by_token=True)
    scales = build.map(lambda a, b: apply("max", (b - a) / 255, float(np.finfo(F32).eps)), *ends)

    def zero(a: Scalar, b: Scalar, scale: Scalar) -> Scalar:
        least, most = a / scale, b / scale
        place = select((least - 128) + (most + 127) > 0, -128 - least, 127 - most)
        return apply("roundeven", clamp(place, -128, 127))

    return [scales, build.map(zero, *ends, scales)]
