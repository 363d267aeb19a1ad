"""Matrix products, convolutions and attention."""

import math
from typing import Any

from occ.errors import OccError
from occ.frontends.onnx.builder import replaced
from occ.frontends.onnx.ops.matmul import matrix_product
from occ.frontends.pytorch.call import TRAINING_HINT, Call, per_axis
from occ.frontends.pytorch.ops.elementwise import mapped
from occ.frontends.pytorch.registry import aten
from occ.ir.index import product
from occ.ir.scalar import Tensor
from occ.ir.semantics import F32


@aten("matmul", "mm", "bmm", "mv", "dot", "_int_mm")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return matrix_product(call.build, a, b)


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


@aten("scaled_dot_product_attention")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: Any,
    shares_heads: bool = False,
) -> Tensor:
    if dropout:
        raise OccError("dropout is random in training mode", TRAINING_HINT)
    build = call.build
    own = -3 if shares_heads else -2
    outer = build.broadcast(*(x.shape[:own] for x in (q, k, v)))
    q, k, v = (build.broadcast_to(x, (*outer, *x.shape[own:])) for x in (q, k, v))
    mask = mask and build.broadcast_to(mask, replaced(q.shape, q.rank - 1, k.shape[-2]))
    attributes: dict[str, Any] = {"is_causal": int(is_causal)}
    if isinstance(scale, float) and q.dtype == F32 and math.isfinite(scale):
        attributes["scale"] = scale
    elif scale is not None:  # which an attribute cannot hold
        q, attributes["scale"] = mapped(call, lambda q, scale: q * scale, q, scale), 1.0

    def by_head(x: Tensor) -> Tensor:
        return build.reshape(x, (product(x.shape[:-3]), product(x.shape[-3:-2]), *x.shape[-2:]))

    (y,) = call.onnx("Attention", *(x and by_head(x) for x in (q, k, v, mask)), **attributes)
    return build.reshape(y, (*q.shape[:-1], v.shape[-1]))


@aten("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(call: Call, *operands: Any) -> tuple[Tensor]:
    q, k, v, dropout, is_causal, mask, scale = operands
    return (attention(call, q, k, v, mask, dropout, is_causal, scale, shares_heads=True),)
