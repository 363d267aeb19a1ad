"""ONNX Runtime's Attention, MultiHeadAttention and RotaryEmbedding."""

from collections.abc import Callable

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.attention import for_each_head, read_heads
from occ.frontends.onnx.ops.fused import plus
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, cast, equal, less, select, when
from occ.ir.semantics import I64
from occ.ops.attention import attend, merged_heads, rotated_pairs, split_heads
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape
from occ.ops.products import matrix_product
from occ.ops.views import slice_at, split_along, stacked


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
        cache = [slice_at(build, past, 0, half) for half in (0, 1)]
    y, *present = multi_head_attention(node, q, k, v, None, mask, attention_bias, *cache)
    return [y, stacked(build, present, 0) if node.wants(1) else None]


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
    q, k, v = (read_heads(node, x, "num_heads") for x in (q, k, v))
    if past_key and past_value:
        k, v = build.concat([past_key, k], 2), build.concat([past_value, v], 2)
    shape, scale = (*q.shape[:3], k.shape[2]), node.real("scale") or None
    penalties = _penalties(node, shape, q.dtype, mask, past_key.shape[2] if past_key else 0)
    added = plus(node, penalties, attention_bias) if penalties else attention_bias
    added = added and build.broadcast_to(added, shape)
    y = attend(build, q, *for_each_head(build, q, k, v), scale=scale, bias=added).result
    return [merged_heads(build, y), k, v]


def _penalties(
    node: Node, shape: Shape, dtype: np.dtype, mask: Tensor | None, past: Dim
) -> Tensor | None:
    """What is added to hide a key. It is finite, so a query always sees something."""
    filler, is_causal = node.real("mask_filter_value"), node.flag("unidirectional")
    if mask is None and not is_causal:
        return None
    keeps = mask and _padding(node.build, mask, shape)

    def penalty(i: Shape) -> Scalar:
        zero = cast(0, dtype)
        # The last query sees every key, even where there are more new keys than queries.
        is_later = less(past + i[2], i[3]) & less(i[2] + 1, shape[2]) & is_causal
        padding = select(keeps(i), zero, filler) if keeps else zero
        return select(is_later, float(np.finfo(dtype).min), padding)

    return node.build.compute(shape, penalty)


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


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(node: Node, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    build, heads = node.build, node.integer("num_heads")
    node.ignore("scale")
    require_shape(build, cos, (None, None), "cos_cache")
    if rotated := node.integer("rotary_embedding_dim"):
        build.same(rotated, 2 * cos.shape[1], "'rotary_embedding_dim' and twice the caches' width")
    y = x
    if x.rank != 4:
        require_shape(build, x, (None,) * 3, "the input")
        count = heads or equal_share(build, x.shape[2], maximum(2 * cos.shape[1], 1), "features")
        y = split_heads(build, x, count)
    if positions.rank < 2:
        first = cast(build.item(positions, "the first position"), I64)
        positions = build.compute((1, y.shape[2]), lambda i: first + i[1])
    y = rotated_pairs(build, y, positions, cos, sin, node.flag("interleaved"))
    return y if x.rank == 4 else merged_heads(build, y)
