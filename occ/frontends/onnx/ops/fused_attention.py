"""ONNX Runtime's own attention operators, on the contractions of the standard one."""

from collections.abc import Callable

from occ.errors import OccError
from occ.frontends.onnx.builder import Builder
from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.attention import attend, merged_heads, split_heads
from occ.frontends.onnx.ops.fused import plus
from occ.frontends.onnx.ops.matmul import matrix_product
from occ.frontends.onnx.ops.operands import equal_share, require_shape
from occ.frontends.onnx.ops.slicing import split_along
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, equal, less, select, when, within
from occ.ir.semantics import I64


@operator("Attention", domain=MICROSOFT)
def projected_attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
) -> list[Tensor | None]:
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
) -> list[Tensor]:
    build, is_causal = node.build, node.flag("unidirectional")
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
    shape = (*q.shape[:3], k.shape[2])
    past = past_key.shape[2] if past_key else 0
    node.ignore("mask_filter_value")
    added = attention_bias
    if mask is not None:
        keeps, filler = _padding(build, mask, shape), node.real("mask_filter_value")
        penalty = build.compute(shape, lambda i: select(keeps(i), cast(0, q.dtype), filler))
        added = plus(node, penalty, attention_bias)
    y, _ = attend(
        node, q, k, v, added, lambda i: less(i[3], past + i[2] + 1) | (not is_causal), _scale(node)
    )
    return [merged_heads(build, y), k, v]


def _scale(node: Node) -> float | None:
    return node.real("scale") or None


def _padding(build: Builder, mask: Tensor, shape: Shape) -> Callable[[Shape], Scalar]:
    """A mask gives each sequence's length, or marks its keys, or marks them for each query."""
    batch, _, queries, keys = shape
    if mask.rank == 1:
        require_shape(build, mask, (batch,), "a mask of lengths")
        return lambda i: less(i[3], cast(mask[i[0]], I64))
    if mask.rank == 2:
        marks = build.broadcast_to(mask, (batch, keys))
        return lambda i: marks[i[0], i[3]] > 0
    require_shape(build, mask, (batch, queries, keys), "the mask")
    return lambda i: mask[i[0], i[2], i[3]] > 0


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    node: Node,
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_keys: Tensor,
    given_total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
) -> list[Tensor]:
    """Each sequence's new keys follow its own past ones, in a cache that may have room to spare."""
    build, window = node.build, node.integer("local_window_size")
    if node.integer("smooth_softmax") == 1:
        raise OccError("attribute 'smooth_softmax' is not supported")
    require_shape(build, q, (None,) * 3, "the query")
    batch, count, _ = q.shape
    if k is None or v is None:
        heads = [node.integer("num_heads"), *[node.integer("kv_num_heads")] * 2]
        depth = equal_share(build, q.shape[2], sum(heads), "features")
        q, k, v = split_along(build, q, 2, [n * depth for n in heads])
    q = split_heads(node, q, "num_heads")
    k, v = (split_heads(node, x, "kv_num_heads") for x in (k, v))
    total = build.size(build.dim(cast(build.item(given_total, "the total"), I64)), "the total")
    stored = past_key.shape[2] if past_key and past_key.rank == 4 else 0
    room = maximum(total, stored)
    build.check(equal(last_keys.size, batch), "seqlens_k must have {} entries", batch)
    lasts = build.reshape(last_keys, (batch,))
    starts = build.compute(
        (batch,), lambda i: select(equal(total, count), 0, cast(lasts[i], I64) + 1 - count)
    )

    def fits(_: Shape, b: Shape) -> Scalar:
        return within(starts[b], stored + 1) & (starts[b] + count <= room)

    build.check(build.reduce((), (batch,), "and", fits)[()], "seqlens_k does not fit the cache")
    is_interleaved = node.flag("rotary_interleaved")
    if node.flag("do_rotary"):
        if cos is None or sin is None:
            raise OccError("'do_rotary' needs cos_cache and sin_cache")
        places = positions or build.compute((batch, count), lambda i: starts[i[0]] + i[1])
        q, k = (_rotated(build, x, places, cos, sin, is_interleaved) for x in (q, k))

    def cached(past: Tensor | None, new: Tensor) -> Tensor:
        def element(i: Shape) -> Scalar:
            step = i[2] - as_index(starts[i[0]])
            fresh = when(within(step, count), new[i[0], i[1], step, i[3]], 0)
            return when(less(step, 0), past[i], fresh) if past else fresh

        require_shape(build, new, (batch, None, count, None), "the keys and values")
        if past is not None:
            require_shape(build, past, (*new.shape[:2], stored, new.shape[3]), "the past")
        return build.compute((*new.shape[:2], room, new.shape[3]), element)

    def is_visible(i: Shape) -> Scalar:
        behind = starts[i[0]] + (i[2] - i[3])
        return (behind >= 0) & ((behind < window) | (window < 0))

    k, v = cached(past_key, k), cached(past_value, v)
    y, _ = attend(node, q, k, v, bias, is_visible, _scale(node), node.real("softcap"))
    return [merged_heads(build, y), k, v]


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
        shape = (*x.shape[:2], count, equal_share(build, x.shape[2], count, "features"))
        y = build.transpose(build.reshape(x, shape), (0, 2, 1, 3))
    if positions.rank < 2:
        first = cast(build.item(positions, "the first position"), I64)
        positions = build.compute((1, y.shape[2]), lambda i: first + i[1])
    y = _rotated(build, y, positions, cos, sin, node.flag("interleaved"))
    return y if x.rank == 4 else merged_heads(build, y)


def _rotated(
    build: Builder, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool
) -> Tensor:
    """Turns pairs of the leading features of `x`, which is (batch, head, position, feature)."""
    require_shape(build, cos, (None, None), "cos_cache")
    require_shape(build, sin, cos.shape, "sin_cache")
    half, places = cos.shape[1], build.broadcast_to(positions, (x.shape[0], x.shape[2]))
    build.check(apply("le", 2 * half, x.shape[3]), "the caches are too wide: {}", half)
    row = build.check_indices(positions, cos.shape[0])

    def element(i: Shape) -> Scalar:
        def turned(side: Dim, pair: Dim, other: Dim) -> Scalar:
            angle = row(places[i[0], i[2]]), pair
            across = x[(*i[:3], other)] * sin[angle]
            return x[i] * cos[angle] + select(equal(side, 0), -across, across)

        d, width = i[3], maximum(half, 1)
        if is_interleaved:
            y = turned(d % 2, d // 2, d + 1 - 2 * (d % 2))
        else:
            y = turned(d // width, d % width, (d + half) % (2 * width))
        return when(less(d, 2 * half), y, x[i])

    return build.compute(x.shape, element)
