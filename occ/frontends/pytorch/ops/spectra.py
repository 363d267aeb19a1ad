"""Fourier transforms, and the short-time transform and its inverse."""

from typing import Any

from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.complex_values import OVERLOADS, Complex
from occ.frontends.pytorch.registry import Lowering, aten
from occ.ir.index import Dim, Shape, maximum, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, less, when, within
from occ.ir.semantics import F64
from occ.ops.builder import Builder, replaced
from occ.ops.checks import require_shape
from occ.ops.fourier import dft_along, overlap_added, spectrum
from occ.ops.views import slice_at, stacked


def _with_parts(build: Builder, x: Complex | Tensor) -> Tensor:
    return (
        stacked(build, x, x.real.rank)
        if isinstance(x, Complex)
        else build.reshape(x, (*x.shape, 1))
    )


def _along(build: Builder, x: Tensor, axis: int, length: Dim, **kind: bool) -> Tensor:
    """`x` has a last axis for its parts. An inverse is divided by its length."""
    *shape, parts = x.shape
    assert isinstance(parts, int)
    build.check(less(0, length), "a transform's length must be positive, not {}", length)
    lines = build.reshape(
        x, (product(shape[:axis]), shape[axis], product(shape[axis + 1 :]), parts)
    )
    y = dft_along(build, lines, maximum(length, 1), parts=parts, **kind)
    return build.reshape(y, (*replaced(shape, axis, y.shape[1]), y.shape[-1]))


def _transform(
    call: Call, x: Complex | Tensor, dims: list[int], norm: int, inverse: bool, half: Dim | bool
) -> Any:
    """`norm` is how many times the root of the count divides it. `half` says that the last of
    `dims` has only half a spectrum, and for an inverse is the signal's length there."""
    build, y = call.build, _with_parts(call.build, x)
    axes = [dim % (y.rank - 1) for dim in dims]
    lengths = {axis: y.shape[axis] for axis in axes}
    if inverse and half is not False:
        lengths[axes[-1]] = build.size(half, "the length")
    for axis in axes if inverse else axes[::-1]:
        is_half = half is not False and axis == axes[-1]
        y = _along(build, y, axis, lengths[axis], inverse=inverse, onesided=is_half)
    if power := inverse - norm / 2:
        count = cast(product(list(lengths.values())), F64)
        factor = count if abs(power) == 1 else apply("sqrt", count)
        y = build.map(lambda x: x * factor if power > 0 else x / factor, y)
    return Complex.of(build, y) if call.is_complex else slice_at(build, y, y.rank - 1, 0)


def _frames(
    call: Call, size: Dim, hop: Any, used: Any, window: Tensor | None
) -> tuple[Dim, Tensor]:
    """The step between frames, and the window in the middle of one."""
    build, used = call.build, size if used is None else used
    hop = size // 4 if hop is None else hop
    build.check(less(0, hop) & less(0, used), "its hop and its window must have a positive length")
    window = call.tensor(window, F64) if window else build.full((used,), 1, F64)
    require_shape(build, window, (used,), "the window")
    start = (size - used) // 2
    whole = build.compute(
        (size,), lambda i: when(within(i[0] - start, used), window[i[0] - start], 0)
    )
    return maximum(hop, 1), whole


def stft(
    call: Call,
    x: Complex | Tensor,
    size: Dim,
    hop: Any,
    used: Any,
    window: Tensor | None,
    is_normalized: bool,
    onesided: bool | None,
    *_: Any,
) -> Any:
    build, given = call.build, _with_parts(call.build, x)
    hop, weights = _frames(call, size, hop, used, window)
    signals = build.reshape(given, (1, *given.shape)[-3:])
    batch, samples, parts = signals.shape
    frames = build.size(samples - size, "what a frame leaves of the signal") // hop + 1
    scale = 1 / apply("sqrt", cast(size, F64)) if is_normalized else 1

    def sample(i: Shape) -> Scalar:
        return cast(signals[i[0], i[1] * hop + i[2], i[3]], F64) * weights[i[2]] * scale

    bins = size // 2 + 1 if (parts == 1 if onesided is None else onesided) else size
    y = build.transpose(spectrum(build, (batch, frames, size, parts), sample, bins), (0, 2, 1, 3))
    y = build.reshape(y, y.shape[3 - given.rank :])
    return Complex.of(build, y) if call.is_complex else y


def istft(
    call: Call,
    z: Complex,
    size: Dim,
    hop: Any,
    used: Any,
    window: Tensor | None,
    is_centred: bool,
    is_normalized: bool,
    onesided: bool | None,
    length: Any,
    _is_complex: bool,
) -> Any:
    build, given = call.build, _with_parts(call.build, z)
    hop, weights = _frames(call, size, hop, used, window)
    spectra = build.reshape(given, (1, *given.shape)[-4:])
    batch, _, count, _ = spectra.shape
    frames = _along(build, spectra, 1, size, inverse=True, onesided=not call.is_complex)
    parts, whole = frames.shape[-1], size + hop * (count - 1)
    scale = apply("sqrt", cast(size, F64)) if is_normalized else 1
    sums = overlap_added(
        build,
        (batch, parts, count, size),
        hop,
        lambda i: frames[i[0], i[3], i[2], i[1]] * weights[i[3]] * scale,
    )
    envelope = overlap_added(build, (count, size), hop, lambda i: weights[i[1]] * weights[i[1]])
    start = size // 2 * is_centred
    length = build.size(whole - 2 * start if length is None else length, "the length")
    least = build.reduce(
        (),
        (length,),
        "min",
        lambda _, k: when(less(k[0] + start, whole), envelope[k[0] + start], 1),
    )
    build.check(least[()] > 1e-11, "its windows leave a gap in the signal")

    def element(i: Shape) -> Scalar:
        at = i[-2] + start
        return when(less(at, whole), sums[(0, *i)[-3], i[-1], at] / envelope[at], 0)

    y = build.compute((*given.shape[:-3], length, parts), element)
    return Complex.of(build, y) if call.is_complex else slice_at(build, y, y.rank - 1, 0)


_LOWERINGS: dict[str, Lowering] = {
    "_fft_r2c": lambda call, x, dims, norm, half: _transform(call, x, dims, norm, False, half),
    "_fft_c2r": lambda call, z, dims, norm, length: _transform(call, z, dims, norm, True, length),
    "_fft_c2c": lambda call, z, dims, norm, on: _transform(call, z, dims, norm, not on, False),
    "stft": stft,
    "istft": istft,
}
for _name, _lowering in _LOWERINGS.items():
    OVERLOADS[f"aten.{_name}"] = aten(_name)(_lowering)
