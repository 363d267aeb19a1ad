"""Attention, as two contractions around a plain softmax, which is the form that the passes fuse."""

import math
from typing import Any

from occ.errors import OccError
from occ.frontends.onnx.ops.matmul import matrix_product
from occ.frontends.onnx.ops.softmax import softmax_along
from occ.frontends.pytorch.call import TRAINING_HINT, Call
from occ.frontends.pytorch.ops.views import transpose
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import BOOL
from occ.ops.builder import broadcast_load
from occ.ops.checks import equal_share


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
    build, dtype = call.build, call.dtype
    if shares_heads:
        k, v = (_repeated(call, x, q.shape[-3]) for x in (k, v))
    products = matrix_product(build, q, transpose(call, k, -2, -1))
    factor = 1 / apply("sqrt", cast(q.shape[-1], dtype)) if scale is None else cast(scale, dtype)
    bias = mask and build.map(lambda x: _bias(x, dtype), mask)
    shape = build.broadcast(products.shape, bias.shape) if bias else products.shape

    def logit(i: Shape) -> Scalar:
        score = broadcast_load(products, i, shape) * factor
        score = score + broadcast_load(bias, i, shape) if bias else score
        return _causal(score, i) if is_causal else score

    y = matrix_product(
        build, softmax_along(build, build.compute(shape, logit), [len(shape) - 1]), v
    )
    if not bias:
        return y
    # A query that sees no key gives zeros, where the softmax has given NaN.
    if is_causal:
        bias = _causal_bias(call, bias, shape[-2:])
    largest = build.reduce_axes(bias, [bias.rank - 1], "max")
    return build.map(lambda y, largest: select(equal(largest, -math.inf), 0, y), y, largest)


@aten("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(call: Call, *operands: Any) -> tuple[Tensor]:
    q, k, v, dropout, is_causal, mask, scale = operands
    return (attention(call, q, k, v, mask, dropout, is_causal, scale, shares_heads=True),)


def _causal(score: Scalar, i: Shape) -> Scalar:
    return select(apply("le", i[-1], i[-2]), score, -math.inf)


def _causal_bias(call: Call, bias: Tensor, square: Shape) -> Tensor:
    shape = (*bias.shape[:-2], *square)
    return call.build.compute(shape, lambda i: _causal(broadcast_load(bias, i, shape), i))


def _bias(x: Scalar, dtype: Any) -> Scalar:
    return select(x, cast(0, dtype), -math.inf) if x.dtype == BOOL else cast(x, dtype)


def _repeated(call: Call, x: Tensor, heads: Dim) -> Tensor:
    share = equal_share(call.build, heads, x.shape[-3], "query heads")
    shape = (*x.shape[:-3], heads, *x.shape[-2:])
    return call.build.compute(shape, lambda i: x[(*i[:-3], i[-3] // share, *i[-2:])])
