"""Matrix products and convolutions."""

from typing import Any

from occ.frontends.onnx.ops.matmul import matrix_product
from occ.frontends.pytorch.call import Call, per_axis
from occ.frontends.pytorch.ops.elementwise import mapped
from occ.frontends.pytorch.registry import aten
from occ.ir.scalar import Tensor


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


aten("linalg_det", "det")(lambda call, x: call.onnx("Det", x)[0])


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
    attributes: dict[str, Any] = {"strides": per_axis(strides, rank), "group": groups}
    attributes["dilations"] = per_axis(dilations, rank)
    if isinstance(padding, str):
        attributes["auto_pad"] = {"same": "SAME_UPPER", "valid": "VALID"}[padding]
    else:
        attributes["pads"] = per_axis(padding, rank) * 2
    if is_transposed:
        attributes["output_padding"] = per_axis(extra, rank)
    batched = x if x.rank == w.rank else build.reshape(x, (1, *x.shape))
    (y,) = call.onnx("ConvTranspose" if is_transposed else "Conv", batched, w, bias, **attributes)
    return build.reshape(y, y.shape[-x.rank :])


@aten("conv1d", "conv2d", "conv3d", "conv1d.padding", "conv2d.padding", "conv3d.padding")
def plain_convolution(call: Call, *operands: Any) -> Tensor:
    x, w, bias, strides, padding, dilations, groups = operands
    return convolution(call, x, w, bias, strides, padding, dilations, False, [], groups)


@aten("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input")
def transposed_convolution(call: Call, *operands: Any) -> Tensor:
    x, w, bias, strides, padding, extra, groups, dilations = operands
    return convolution(call, x, w, bias, strides, padding, dilations, True, extra, groups)
