"""Attention, as two contractions around a softmax. Its relatives expand from their schemas."""

from collections.abc import Callable

import numpy as np

from occ.abi.element_types import native_type
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.softmax import softmax_along
from occ.frontends.onnx.ops.windows import shifted
from occ.frontends.onnx.registry import operator
from occ.ir.index import MAX_SIZE, Dim, Shape
from occ.ir.scalar import Scalar, Tensor, all_of, apply, cast, equal, from_index, less, select
from occ.ir.semantics import BOOL, F32, F64
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape


@operator("Attention")
def attention(
    node: Node,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    build, is_packed = node.build, q.rank == 3
    if not q.rank == k.rank == v.rank in (3, 4):
        raise OccError(f"Q, K and V must all have rank 3 or 4, not {q.rank}, {k.rank} and {v.rank}")
    q = split_heads(node, q, "q_num_heads")
    k, v = (split_heads(node, x, "kv_num_heads") for x in (k, v))
    past: Dim = 0
    if past_key is not None or past_value is not None:
        if past_key is None or past_value is None or lengths is not None:
            raise OccError("past_key and past_value go together, and without nonpad_kv_seqlen")
        require_shape(build, past_key, (*k.shape[:2], None, k.shape[3]), "past_key")
        require_shape(build, past_value, (*past_key.shape[:3], v.shape[3]), "past_value")
        past = past_key.shape[2]
        k, v = build.concat([past_key, k], 2), build.concat([past_value, v], 2)
    is_visible = _visibility(node, q.shape, past, lengths)
    scale = node.real("scale") if node.has("scale") else None
    bias = None if mask is None else _bias(node, mask, q.dtype, k.shape[2])
    y, stages = attend(node, q, k, v, bias, is_visible, scale, node.real("softcap"))
    if (stage := node.integer("qk_matmul_output_mode")) not in range(4):
        raise OccError(f"'qk_matmul_output_mode' must be from 0 to 3, not {stage}")
    return [merged_heads(build, y) if is_packed else y, k, v, stages[stage]]


def attend(
    node: Node,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    is_visible: Callable[[Shape], Scalar],
    scale: float | None,
    cap: float = 0,
) -> tuple[Tensor, list[Tensor]]:
    """The result, and the scores once scaled, capped, masked and normalised."""
    build = node.build
    scores = capped = scaled_scores(build, q, k, scale)
    if cap > 0:
        capped = build.map(lambda x: apply("tanh", x / cap) * cap, scores)
    logits = _masked(build, capped, bias and build.broadcast_to(bias, scores.shape), is_visible)
    weights = softmax_along(build, _widened(node, logits), [3])
    if weights.dtype != q.dtype:
        weights = build.map(lambda x: cast(x, q.dtype), weights)
    y = weighted_values(build, weights, k, v)
    largest = build.reduce_axes(logits, [3], "max")

    def unless_blind(x: Tensor) -> Tensor:
        """A query that sees nothing gets zeros, where the softmax gives NaN."""
        return build.map(lambda x, largest: select(equal(largest, -np.inf), 0, x), x, largest)

    return unless_blind(y), [scores, capped, logits, unless_blind(weights)]


def scaled_scores(build: Builder, q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    """The axes are (batch, head, query, key). Neighbouring heads may share their keys."""
    batch, heads, queries, depth = q.shape
    require_shape(build, k, (batch, None, None, depth), "K")
    build.check(less(0, k.shape[1]), "K has no heads")
    share = equal_share(build, heads, k.shape[1], "query heads")
    products = build.reduce(
        (batch, heads, queries, k.shape[2]),
        (depth,),
        "add",
        lambda i, d: q[(*i[:3], *d)] * k[i[0], i[1] // share, i[3], d[0]],
    )
    factor = 1 / apply("sqrt", cast(depth, q.dtype)) if scale is None else scale
    return build.map(lambda x: x * factor, products)


def weighted_values(build: Builder, weights: Tensor, k: Tensor, v: Tensor) -> Tensor:
    require_shape(build, v, (*k.shape[:3], None), "V")
    share, dtype = weights.shape[1] // k.shape[1], weights.dtype
    return build.reduce(
        (*weights.shape[:3], v.shape[3]),
        weights.shape[3:],
        "add",
        lambda i, t: weights[(*i[:3], *t)] * cast(v[i[0], i[1] // share, t[0], i[3]], dtype),
    )


def split_heads(node: Node, x: Tensor, count: str) -> Tensor:
    """`x` with the axes (batch, head, position, feature)."""
    build = node.build
    if x.rank == 4:
        if node.has(count):
            build.same(x.shape[1], node.integer(count), f"the heads and {count!r}")
        return x
    require_shape(build, x, (None,) * 3, "an input that is not split into heads")
    heads = node.integer(count)
    depth = equal_share(build, x.shape[2], heads, "features")
    return build.transpose(build.reshape(x, (*x.shape[:2], heads, depth)), (0, 2, 1, 3))


def merged_heads(build: Builder, x: Tensor) -> Tensor:
    batch, heads, positions, depth = x.shape
    return build.reshape(build.transpose(x, (0, 2, 1, 3)), (batch, positions, heads * depth))


def _visibility(
    node: Node, shape: Shape, past: Dim, lengths: Tensor | None
) -> Callable[[Shape], Scalar]:
    """Whether causality, the window and the sequence's length let a query see a key."""
    left, right = (node.integer(f"{side}_window_size", -1) for side in ("left", "right"))
    if min(left, right) < -1:
        raise OccError(f"a window's size must be at least -1, not {min(left, right)}")
    if node.flag("is_causal"):
        right = 0
    if lengths is not None:
        require_shape(node.build, lengths, shape[:1], "nonpad_kv_seqlen")

    def is_visible(i: Shape) -> Scalar:
        batch, _, query, key = i
        start = from_index(past) if lengths is None else lengths[batch] - shape[2]
        ahead = from_index(key - query) - start
        tests = [] if lengths is None else [less(key, lengths[batch])]
        tests += [ahead >= -left] if 0 <= left < MAX_SIZE else []
        tests += [ahead <= right] if 0 <= right < MAX_SIZE else []
        return all_of(tests)

    return is_visible


def _masked(
    build: Builder, scores: Tensor, bias: Tensor | None, is_visible: Callable[[Shape], Scalar]
) -> Tensor:
    """A hidden key scores minus infinity, even where its product is NaN."""

    def logit(i: Shape) -> Scalar:
        if bias is None:
            return select(is_visible(i), scores[i], -np.inf)
        return select(is_visible(i) & ~equal(bias[i], -np.inf), scores[i] + bias[i], -np.inf)

    return build.compute(scores.shape, logit)


def _bias(node: Node, mask: Tensor, dtype: np.dtype, keys: Dim) -> Tensor:
    build = node.build
    if mask.dtype == BOOL:
        bias = build.map(lambda keeps: select(keeps, cast(0, dtype), -np.inf), mask)
    else:
        bias = build.map(lambda x: cast(x, dtype), mask)
    if node.version >= 24 and mask.rank:
        length = mask.shape[-1]
        build.check(~less(keys, length), "the mask has {} keys, but there are {}", length, keys)
        bias = shifted(build, bias, (0,) * mask.rank, (*mask.shape[:-1], keys), -np.inf)
    return bias


def _widened(node: Node, logits: Tensor) -> Tensor:
    if node.element_type("softmax_precision", native_type(F32)).held != F64:
        return logits
    return node.build.map(lambda x: cast(x, F64), logits)
