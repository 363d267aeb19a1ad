"""Convolutions."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.activations import sigmoid
from occ.frontends.onnx.ops.interpolation import LINEAR, Taps, interpolated, or_outside
from occ.frontends.onnx.ops.matmul import widened_product
from occ.frontends.onnx.ops.windows import Window
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, flatten, product
from occ.ir.scalar import Operand, Scalar, Tensor, cast
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape


@operator("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return add_channel_bias(node, convolve(node, x, w), bias)


@operator("DeformConv")
def deform_conv(
    node: Node,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Samples what every tap sees into channels, which leaves a pointwise convolution."""
    build, (window, groups) = node.build, _read_window(node, x, w)
    batch, channels, rank = *x.shape[:2], x.rank - 2
    sets, kernel, taps = node.integer("offset_group"), window.kernel, product(window.kernel)
    share = equal_share(build, channels, sets, "channels")
    require_shape(build, offsets, (batch, sets * taps * rank, *window.output), "the offsets")

    def tap_of(i: Shape) -> Dim:
        return flatten(i[1 : 2 + rank], (sets, *kernel))

    def neighbours(axis: int) -> Taps:
        def coordinate(i: Shape) -> Scalar:
            place = window.source(window.position(i[-rank:], i[2:-rank]))[axis]
            return cast(place, x.dtype) + offsets[(i[0], tap_of(i) * rank + axis, *i[-rank:])]

        points = (batch, sets, *kernel, *window.output)
        return Taps.around(build, points, coordinate, LINEAR, or_outside(x.shape[2 + axis]))

    def point(i: Shape) -> Shape:
        return (i[0], i[1] // share, *i[2:])

    shape = (batch, channels, *kernel, *window.output)
    seen = samples = interpolated(build, x, shape, list(map(neighbours, range(rank))), point)
    if mask is not None:
        require_shape(build, mask, (batch, sets * taps, *window.output), "the mask")
        seen = build.compute(
            shape, lambda i: samples[i] * mask[(i[0], tap_of(point(i)), *i[-rank:])]
        )
    ones, zeros = (1,) * rank, (0,) * rank
    columns = build.reshape(seen, (batch, channels * taps, *window.output))
    filters = build.reshape(w, (w.shape[0], w.shape[1] * taps, *ones))
    pointwise = Window(ones, ones, ones, zeros, zeros, window.output)
    return add_channel_bias(node, correlate(build, columns, filters, pointwise, groups), bias)


@operator("CausalConvWithState")
def causal_conv(
    node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None, past: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """ONNX's function for it needs the channels to be known."""
    build, dilation = node.build, node.integer("dilation", 1)
    require_shape(build, x, (None,) * 3, "the input")
    require_shape(build, w, (x.shape[1], 1, None), "the weights")
    if dilation < 1:
        raise OccError(f"'dilation' must be at least 1, not {dilation}")
    reach = build.size(w.shape[2] - 1, "the kernel's reach") * dilation
    state = build.shape((*x.shape[:2], reach))
    require_shape(build, past := past or build.full(state, 0, x.dtype), state, "the past state")
    seen = build.concat([past, x], 2)
    sums = build.reduce(
        x.shape,
        w.shape[2:],
        "add",
        lambda i, k: seen[i[0], i[1], i[2] + k[0] * dilation] * w[i[1], 0, k[0]],
    )
    y = add_channel_bias(node, sums, bias)
    if node.choice("activation", "none", "silu", "swish") != "none":
        y = build.map(lambda y: y * sigmoid(y), y)
    return y, build.compute(state, lambda i: seen[i[0], i[1], x.shape[2] + i[2]])


def add_channel_bias(node: Node, x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    require_shape(node.build, bias, x.shape[1:2], "the bias")
    return node.build.compute(x.shape, lambda i: x[i] + bias[i[1]])


def convolve(node: Node, x: Tensor, w: Tensor, padding: Operand = 0) -> Tensor:
    """Reads all of Conv's attributes."""
    window, groups = _read_window(node, x, w)
    return correlate(node.build, window.pad(node.build, x, padding), w, window, groups)


def correlate(build: Builder, padded: Tensor, w: Tensor, window: Window, groups: int) -> Tensor:
    """The sums of a convolution whose operands have been checked, and its input padded."""
    batch, (filters, depth), kernel = padded.shape[0], w.shape[:2], window.kernel
    share = filters // groups

    def term(n: Dim, group: Dim, member: Dim, place: Shape, k: Shape) -> Scalar:
        pixel = padded[(n, group * depth + k[0], *window.position(place, k[1:]))]
        return widened_product(pixel, w[(group * share + member, *k)])

    shape, taps = (batch, filters, *window.output), (depth, *kernel)
    if groups == 1:
        return build.reduce(shape, taps, "add", lambda i, k: term(i[0], 0, i[1], i[2:], k))
    if share == 1 and depth == 1:
        return build.reduce(shape, kernel, "add", lambda i, k: term(i[0], i[1], 0, i[2:], (0, *k)))
    grouped = (batch, groups, share, *window.output)
    result = build.reduce(grouped, taps, "add", lambda i, k: term(i[0], i[1], i[2], i[3:], k))
    return build.reshape(result, shape)


def read_kernel(node: Node, x: Tensor, w: Tensor) -> Shape:
    if x.rank < 3 or w.rank != x.rank:
        raise OccError(f"the input and weights have ranks {x.rank} and {w.rank}")
    kernel = w.shape[2:]
    declared = node.integers("kernel_shape", ()) or kernel
    if len(declared) != len(kernel):
        raise OccError(f"'kernel_shape' is {list(declared)}, but the weights' is {list(kernel)}")
    return tuple(node.build.same(a, b, "the kernel's sizes") for a, b in zip(declared, kernel))


def _read_window(node: Node, x: Tensor, w: Tensor) -> tuple[Window, int]:
    kernel, groups = read_kernel(node, x, w), node.integer("group")
    equal_share(node.build, w.shape[0], groups, "filters")
    node.build.same(x.shape[1], w.shape[1] * groups, "the channels of the input and of the weights")
    return Window.read(node, x.shape[2:], kernel), groups
