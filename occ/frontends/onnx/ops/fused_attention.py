"""ONNX Runtime's Attention and MultiHeadAttention, on the contractions of the standard one."""

from collections.abc import Callable

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.attention import (
    merged_heads,
    scaled_scores,
    split_heads,
    weighted_values,
)
from occ.frontends.onnx.ops.fused import plus
from occ.frontends.onnx.ops.matmul import matrix_product
from occ.frontends.onnx.ops.slicing import split_along
from occ.frontends.onnx.ops.softmax import softmax_along
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, cast, equal, less, select, when
from occ.ir.semantics import I64
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape


@operator("Attention", domain=MICROSOFT)
def projected_attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *_: Tensor | None,
) -> list[Tensor | None]:
    node.refuse_inputs("past_sequence_length")
    node.ignore("rotary_embedding_dim")  # for 'do_rotary', which is refused
    build, sizes = node.build, node.integers("qkv_hidden_sizes")
    require_shape(build, weights, (None, None), "the weights")
    widths = sizes if any(sizes) else [equal_share(build, weights.shape[1], 3, "columns")] * 3
    projected = plus(node, matrix_product(build, x, weights), bias)
    q, k, v = split_along(build, projected, projected.rank - 1, widths)
    cache: list[Tensor] = []
    if past is not None:
        require_shape(build, past, (2, *[None] * 4), "the past")
        cache = [
            build.reshape(half, past.shape[1:]) for half in split_along(build, past, 0, [1, 1])
        ]
    y, *present = multi_head_attention(node, q, k, v, None, mask, attention_bias, *cache)
    if not node.wants(1):
        return [y]
    return [y, build.concat([build.reshape(half, (1, *half.shape)) for half in present], 0)]


@operator("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    node: Node,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *_: Tensor | None,
) -> list[Tensor]:
    build = node.build
    node.refuse_inputs("past_sequence_length", "cache_indirection")
    if (past_key is None) != (past_value is None):
        raise OccError("past_key and past_value go together")
    require_shape(build, q, (None,) * 3, "the query")
    if bias is not None:
        require_shape(build, bias, (None,), "the bias")
        width = q.shape[2]
        parts = split_along(build, bias, 0, [width, width, bias.size - 2 * width])
        # Keys and values that come split into heads have been cached, with their bias added.
        q, k, v = (plus(node, x, b) if x.rank == 3 else x for x, b in zip((q, k, v), parts))
    q, k, v = (split_heads(node, x, "num_heads") for x in (q, k, v))
    if past_key and past_value:
        k, v = build.concat([past_key, k], 2), build.concat([past_value, v], 2)
    scores = scaled_scores(build, q, k, node.real("scale") or None)
    penalties = _penalties(node, scores, mask, past_key.shape[2] if past_key else 0)
    added = plus(node, penalties, attention_bias) if penalties else attention_bias
    weights = softmax_along(build, plus(node, scores, added), [3])
    return [merged_heads(build, weighted_values(build, weights, k, v)), k, v]


def _penalties(node: Node, scores: Tensor, mask: Tensor | None, past: Dim) -> Tensor | None:
    """What is added to hide a key. It is finite, so a query always sees something."""
    filler, is_causal = node.real("mask_filter_value"), node.flag("unidirectional")
    if mask is None and not is_causal:
        return None
    keeps = mask and _padding(node.build, mask, scores.shape)

    def penalty(i: Shape) -> Scalar:
        zero = cast(0, scores.dtype)
        # The last query sees every key, even where there are more new keys than queries.
        is_later = less(past + i[2], i[3]) & less(i[2] + 1, scores.shape[2]) & is_causal
        padding = select(keeps(i), zero, filler) if keeps else zero
        return select(is_later, float(np.finfo(scores.dtype).min), padding)

    return node.build.compute(scores.shape, penalty)


def _padding(build: Builder, mask: Tensor, shape: Shape) -> Callable[[Shape], Scalar]:
    """A mask says where each sequence ends, or marks its keys, or marks them for each query."""
    batch, _, queries, keys = shape
    if mask.rank == 1:
        has_starts = equal(mask.size, 2 * batch)  # which follow the ends
        fits = equal(mask.size, batch) | has_starts | equal(mask.size, 3 * batch + 2)
        build.check(fits, "a mask of {} lengths does not fit a batch of {}", mask.size, batch)

        def is_inside(i: Shape) -> Scalar:
            start = cast(when(has_starts, mask[batch + i[0]], 0), I64)
            return (start <= i[3]) & less(i[3], cast(mask[i[0]], I64))

        return is_inside
    if mask.rank == 2:
        marks = build.broadcast_to(mask, (batch, keys))
        return lambda i: (marks[i[0], i[3]] > 0) | equal(mask.shape[1], 1)
    require_shape(build, mask, (batch, queries, keys), "the mask")
    return lambda i: mask[i[0], i[2], i[3]] > 0
