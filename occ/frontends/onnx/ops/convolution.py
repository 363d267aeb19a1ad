"""Convolutions."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, flatten, maximum, product
from occ.ir.scalar import Scalar, Tensor, cast
from occ.ops.activations import silu
from occ.ops.checks import checked_steps, equal_share, require_shape
from occ.ops.convolution import add_channel_bias, check_groups, correlate
from occ.ops.interpolation import LINEAR, Taps, interpolated, or_outside
from occ.ops.transposed_convolution import convolve_transposed, fold_columns, spread_size
from occ.ops.views import slice_along
from occ.ops.windows import Window


@operator("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    build, (window, groups) = node.build, read_convolution(node, x, w)
    sums = correlate(build, window.pad(build, x, 0), w, window, groups=groups)
    return add_channel_bias(build, sums, bias)


@operator("ConvTranspose")
def conv_transpose(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    kernel, rank, wanted = _read_kernel(node, x, w), x.rank - 2, node.integers("output_shape", ())
    strides, dilations = (read_steps(node, name, rank, 1) for name in ("strides", "dilations"))
    pads, extra = _read_pads(node, rank), read_steps(node, "output_padding", rank, 0)
    if len(wanted) not in (0, rank, x.rank):
        raise OccError(f"'output_shape' must be {rank} numbers, not {list(wanted)}")

    def span(axis: int, size: Dim) -> tuple[Dim, Dim]:
        full = spread_size(size, kernel[axis], strides[axis], dilations[axis]) + extra[axis]
        if not (wanted or isinstance(pads, str)):
            return pads[axis], full - pads[axis] - pads[rank + axis]
        output = wanted[axis - rank] if wanted else size * strides[axis]
        cropped = maximum(full - output, 0)
        return cropped // 2 if pads == "same_upper" else cropped - cropped // 2, output

    (before, output), groups = zip(*map(span, range(rank), x.shape[2:])), node.integer("group")
    y = convolve_transposed(
        node.build,
        x,
        w,
        strides=strides,
        dilations=dilations,
        before=before,
        output=output,
        groups=groups,
    )
    return add_channel_bias(node.build, y, bias)


@operator("Col2Im")
def col2im(node: Node, columns: Tensor, image_shape: Tensor, block_shape: Tensor) -> Tensor:
    build = node.build
    image = build.shape(build.dims(image_shape, "the image's shape"))
    block = build.shape(build.dims(block_shape, "the block's shape"))
    return fold_columns(build, columns, image, read_window(node, image, block))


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
    build, (window, groups) = node.build, read_convolution(node, x, w)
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
    return add_channel_bias(
        build, correlate(build, columns, filters, pointwise, groups=groups), bias
    )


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
    y = add_channel_bias(build, sums, bias)
    if node.choice("activation", "none", "silu", "swish") != "none":
        y = build.map(silu, y)
    return y, slice_along(build, seen, 2, x.shape[2], state[2])


def _read_kernel(node: Node, x: Tensor, w: Tensor) -> Shape:
    if x.rank < 3 or w.rank != x.rank:
        raise OccError(f"the input and weights have ranks {x.rank} and {w.rank}")
    kernel = w.shape[2:]
    declared = node.integers("kernel_shape", ()) or kernel
    if len(declared) != len(kernel):
        raise OccError(f"'kernel_shape' is {list(declared)}, but the weights' is {list(kernel)}")
    return tuple(node.build.same(a, b, "the kernel's sizes") for a, b in zip(declared, kernel))


def read_convolution(node: Node, x: Tensor, w: Tensor) -> tuple[Window, int]:
    """The window and the number of groups, checked against the operands."""
    kernel, groups = _read_kernel(node, x, w), node.integer("group")
    check_groups(node.build, x, w, groups)
    return read_window(node, x.shape[2:], kernel), groups


def read_window(node: Node, spatial: Shape, kernel: Shape, ceil_mode: bool = False) -> Window:
    rank, rounds_up = len(spatial), ceil_mode and node.text("auto_pad") != "VALID"
    strides, dilations = (read_steps(node, name, rank, 1) for name in ("strides", "dilations"))
    pads = _read_pads(node, rank)
    return Window.over(
        node.build,
        spatial,
        kernel,
        strides=strides,
        dilations=dilations,
        pads=pads,
        ceil_mode=rounds_up,
    )


def read_steps(node: Node, name: str, count: int, least: int) -> tuple[int, ...]:
    return checked_steps(node.integers(name, ()), count, least, repr(name))


def _read_pads(node: Node, rank: int) -> tuple[int, ...] | str:
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    pads = read_steps(node, "pads", 2 * rank, 0)
    return pads if mode == "NOTSET" else (0,) * len(pads) if mode == "VALID" else mode.lower()
