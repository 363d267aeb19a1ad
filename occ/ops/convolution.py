"""Convolutions of an input (batch, channel, *spatial) by weights (filter, channel, *taps)."""

from occ.ir.index import Shape, flatten
from occ.ir.scalar import Load, Tensor
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape
from occ.ops.products import Zeros, sum_of_products
from occ.ops.windows import Window


def check_groups(build: Builder, x: Tensor, w: Tensor, groups: int) -> None:
    equal_share(build, w.shape[0], groups, "filters")
    build.same(x.shape[1], w.shape[1] * groups, "the channels of the input and of the weights")


def correlate(
    build: Builder,
    padded: Tensor,
    w: Tensor,
    window: Window,
    *,
    groups: int,
    zeros: Zeros = (None, None),
) -> Tensor:
    """The sums of a convolution whose operands have been checked, and its input padded."""
    batch, (filters, depth), share = padded.shape[0], w.shape[:2], w.shape[0] // groups
    is_depthwise = groups > 1 and share == depth == 1
    # Groups and their members get a loop each, unless one of the two would have a single step.
    channels = (filters,) if groups == 1 or is_depthwise else (groups, share)

    def factors(i: Shape, k: Shape) -> tuple[Load, Load]:
        channel, *taps = (0, *k) if is_depthwise else k
        place = window.position(i[1 + len(channels) :], taps)
        pixel = padded[(i[0], (i[1] * depth if groups > 1 else 0) + channel, *place)]
        return pixel, w[(flatten(i[1 : 1 + len(channels)], channels), channel, *taps)]

    extents = window.kernel if is_depthwise else (depth, *window.kernel)
    sums = sum_of_products(build, (batch, *channels, *window.output), extents, factors, zeros)
    return build.reshape(sums, (batch, filters, *window.output))


def add_channel_bias(build: Builder, x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    require_shape(build, bias, x.shape[1:2], "the bias")
    return build.compute(x.shape, lambda i: x[i] + bias[i[1]])
