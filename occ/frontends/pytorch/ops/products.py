"""Matrix products and convolutions."""

from typing import Any

from occ.frontends.pytorch.call import Call, steps_of, window_of
from occ.frontends.pytorch.ops.elementwise import mapped
from occ.frontends.pytorch.registry import aten
from occ.ir.scalar import Tensor
from occ.ops.checks import require_shape
from occ.ops.convolution import add_channel_bias, check_groups, correlate
from occ.ops.products import matrix_product
from occ.ops.transposed_convolution import convolve_transposed, spread_size


@aten("matmul", "mm", "bmm", "mv", "dot", "_int_mm")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return matrix_product(call.build, call.tensor(a), call.tensor(b))


@aten("linear")
def linear(call: Call, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    y = matmul(call, x, call.build.transpose(weights, range(weights.rank)[::-1]))
    return mapped(call, lambda y, bias: y + bias, y, bias) if bias else y


@aten("addmm", "baddbmm", "addmv")
def add_product(call: Call, c: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    y = matmul(call, a, b)
    if beta == 0:  # even a NaN in `c` is ignored
        return mapped(call, lambda y, alpha: y * alpha, y, alpha)
    return mapped(call, lambda y, alpha, c, beta: y * alpha + c * beta, y, alpha, c, beta)


@aten("convolution", "_convolution")
def convolution(
    call: Call,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    strides: list[int],
    padding: list[int] | str,
    dilations: list[int],
    is_transposed: bool,
    extra: list[int],
    groups: int,
    *_: Any,
) -> Tensor:
    build, rank = call.build, w.rank - 2
    batched = x if x.rank == w.rank else build.reshape(x, (1, *x.shape))
    require_shape(build, batched, (None,) * w.rank, "the input")
    if is_transposed:
        steps = steps_of(strides, rank, 1, "stride")
        gaps, pads = steps_of(dilations, rank, 1, "dilation"), steps_of(padding, rank, 0, "padding")
        full = map(spread_size, batched.shape[2:], w.shape[2:], steps, gaps)
        ends = zip(full, pads, steps_of(extra, rank, 0, "output_padding"))
        output = [size - 2 * pad + more for size, pad, more in ends]
        y = convolve_transposed(
            build,
            batched,
            w,
            strides=steps,
            dilations=gaps,
            before=pads,
            output=output,
            groups=groups,
        )
    else:
        check_groups(build, batched, w, groups)
        window = window_of(build, batched.shape[2:], w.shape[2:], strides, padding, dilations)
        y = correlate(build, window.pad(build, batched, 0), w, window, groups=groups)
    y = add_channel_bias(build, y, bias)
    return build.reshape(y, y.shape[-x.rank :])


@aten("conv1d", "conv2d", "conv3d", "conv1d.padding", "conv2d.padding", "conv3d.padding")
def plain_convolution(call: Call, *operands: Any) -> Tensor:
    x, w, bias, strides, padding, dilations, groups = operands
    return convolution(call, x, w, bias, strides, padding, dilations, False, [], groups)


@aten("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input")
def transposed_convolution(call: Call, *operands: Any) -> Tensor:
    x, w, bias, strides, padding, extra, groups, dilations = operands
    return convolution(call, x, w, bias, strides, padding, dilations, True, extra, groups)
