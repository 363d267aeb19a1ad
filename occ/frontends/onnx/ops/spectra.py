"""Signal processing: DFT, STFT, and the windows and filter bank that go with them."""

import math

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select, when
from occ.ir.semantics import F64
from occ.ops.axes import around_axis, resolved_axes
from occ.ops.builder import Builder
from occ.ops.checks import require_rank
from occ.ops.fourier import dft_along, spectrum

# Each is the sum over k of its coefficient k times cos(k * phase).
_WINDOWS = {
    "HannWindow": (0.5, -0.5),
    "HammingWindow": (25 / 46, -21 / 46),
    "BlackmanWindow": (0.42, -0.5, 0.08),
}


@operator("DFT")
def dft(
    node: Node, x: Tensor, given_length: Tensor | None = None, chosen: Tensor | None = None
) -> Tensor:
    build, inverse, onesided = node.build, node.flag("inverse"), node.flag("onesided")
    require_rank(x, 2)
    given = node.integer("axis", -2) if chosen is None else _integer(build, chosen, "the axis")
    (axis,) = resolved_axes(build, (given,), x.rank)
    build.check(axis < x.rank - 1, "its axis cannot be the last, which holds a number's parts")
    outer, present, inner = around_axis(build, x.shape[:-1], axis)
    parts = _parts(build, x, must_be_real=onesided and not inverse)
    length = 2 * (present - 1) if inverse and onesided else present
    if given_length is not None:
        length = _integer(build, given_length, "the length")
    length = _positive(build, length, "the length")
    lines = build.reshape(x, (outer, present, inner, x.shape[-1]))
    y = dft_along(build, lines, length, parts=parts, inverse=inverse, onesided=onesided)
    shape = [select(equal(axis, k), y.shape[1], dim) for k, dim in enumerate(x.shape[:-1])]
    return build.reshape(y, (*(build.dim(dim, signed=False) for dim in shape), y.shape[3]))


@operator("STFT")
def stft(
    node: Node,
    x: Tensor,
    given_step: Tensor,
    window: Tensor | None = None,
    given_length: Tensor | None = None,
) -> Tensor:
    build, onesided = node.build, node.flag("onesided")
    x = build.reshape(x, (*x.shape, 1)) if x.rank == 2 else x  # as PyTorch exports a real signal
    if x.rank != 3 or (window is not None and window.rank != 1):
        raise OccError("its signal must have rank 3, and its window rank 1")
    batch, samples, _ = x.shape
    step = _positive(build, _integer(build, given_step, "the frame step"), "the frame step")
    length = samples if window is None else window.size
    if given_length is not None:
        given = _integer(build, given_length, "the frame length")
        length = given if window is None else build.same(length, given, "the window and the frame")
    length = _positive(build, length, "the frame length")
    build.check(apply("le", length, samples), "a frame of {} exceeds its signal", length)
    frames = maximum(samples - length, 0) // step + 1

    def sample(i: Shape) -> Scalar:
        row, frame, t, part = i
        value = when(less(part, x.shape[-1]), cast(x[row, frame * step + t, part], F64), 0)
        return value if window is None else value * cast(window[t], F64)

    parts = _parts(build, x, must_be_real=onesided)
    bins = length // 2 + 1 if onesided else length
    return spectrum(build, (batch, frames, length, parts), sample, bins)


@operator(*_WINDOWS)
def cosine_window(node: Node, size: Tensor) -> Result:
    build, coefficients = node.build, _WINDOWS[node.op_type]
    if node.op_type == "HammingWindow" and node.version >= 29:
        coefficients = (node.real("alpha"), -node.real("beta"))
    length = build.size(_integer(build, size, "the size"), "the size")
    period = length if node.flag("periodic") else length - 1

    def element(i: Shape) -> Scalar:
        phase = cast(i[0], F64) * math.tau / period
        waves = (apply("cos", phase * k) * c for k, c in enumerate(coefficients[1:], 1))
        return sum(waves, cast(coefficients[0], F64))

    return build.typed(build.compute((length,), element), node.element_type("output_datatype"))


@operator("MelWeightMatrix")
def mel_weight_matrix(node: Node, *operands: Tensor) -> Result:
    """The corners of the triangles fall on whole bins, as in ONNX's own implementation."""
    build = node.build
    bands, length, rate = (
        _positive(build, _integer(build, x, what), what)
        for x, what in zip(operands, ("the number of bands", "the length", "the sample rate"))
    )
    edges = [cast(build.item(x, "an edge frequency"), F64) for x in operands[3:]]
    is_ordered = (edges[0] >= 0) & (edges[0] <= edges[1])
    build.check(is_ordered, "its edge frequencies are negative or out of order")
    low, high = (apply("log1p", edge / 700) for edge in edges)

    def corner(i: Shape) -> Scalar:
        hertz = 700 * apply("expm1", low + (high - low) / (bands + 2) * i[0])
        return apply("floor", hertz * (length + 1) / rate)

    corners = build.compute((bands + 2,), corner)

    def weight(i: Shape) -> Scalar:
        at, (left, peak, right) = cast(i[0], F64), (corners[i[1] + k] for k in range(3))
        slope = select(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return select(equal(at, peak), 1, apply("max", slope, 0))

    matrix = build.compute(build.shape((length // 2 + 1, bands)), weight)
    return build.typed(matrix, node.element_type("output_datatype"))


def _integer(build: Builder, x: Tensor, what: str) -> Dim:
    return build.dim(build.item(x, what))


def _positive(build: Builder, x: Dim, what: str) -> Dim:
    build.check(less(0, x), f"{what} is {{}}, which is not positive", x)
    return maximum(build.size(x, what), 1)


def _parts(build: Builder, x: Tensor, must_be_real: bool) -> int:
    """How many parts a number may have."""
    parts = x.shape[-1]
    build.check(equal(parts, 1) | equal(parts, 2), "its last dimension is {}, not 1 or 2", parts)
    if must_be_real:
        build.check(equal(parts, 1), "a complex signal has no one-sided spectrum")
    return 1 if must_be_real or parts == 1 else 2
