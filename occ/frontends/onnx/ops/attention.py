"""Attention. Its relatives expand from their schemas."""

from collections.abc import Callable

import numpy as np

from occ.abi.element_types import native_type
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import MAX_SIZE, Dim, Shape
from occ.ir.scalar import Scalar, Tensor, all_of, equal, from_index, less
from occ.ir.semantics import F32, F64
from occ.ops.attention import Attended, as_bias, attend, merged_heads, shared_heads, split_heads
from occ.ops.builder import Builder
from occ.ops.checks import require_shape
from occ.ops.padding import shifted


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
    q = read_heads(node, q, "q_num_heads")
    k, v = (read_heads(node, x, "kv_num_heads") for x in (k, v))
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
    is_wide = node.element_type("softmax_precision", native_type(F32)).held == F64
    y, *stages = attend_by_heads(
        build, q, k, v, bias, is_visible, scale, node.real("softcap"), is_wide
    )
    if (stage := node.integer("qk_matmul_output_mode")) not in range(4):
        raise OccError(f"'qk_matmul_output_mode' must be from 0 to 3, not {stage}")
    return [merged_heads(build, y) if is_packed else y, k, v, stages[stage]]


def attend_by_heads(
    build: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    is_visible: Callable[[Shape], Scalar],
    scale: float | None,
    cap: float,
    is_wide: bool = False,
) -> Attended:
    """A bias of minus infinity hides its key too, and a query that sees nothing gets zeros."""
    (k, v), bias = (
        for_each_head(build, q, k, v),
        bias and build.broadcast_to(bias, (*q.shape[:3], k.shape[2])),
    )

    def sees(i: Shape) -> Scalar:
        return is_visible(i) & ~equal(bias[i], -np.inf) if bias else is_visible(i)

    return attend(
        build,
        q,
        k,
        v,
        scale=scale,
        cap=cap,
        bias=bias,
        is_visible=sees,
        in_float64=is_wide,
        or_zeros=True,
    )


def for_each_head(build: Builder, q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    """The keys and values, checked to fit the queries, with as many heads as those."""
    require_shape(build, k, (q.shape[0], None, None, q.shape[3]), "K")
    require_shape(build, v, (*k.shape[:3], None), "V")
    build.check(less(0, k.shape[1]), "K has no heads")
    return [shared_heads(build, x, q.shape[1]) for x in (k, v)]


def read_heads(node: Node, x: Tensor, count: str) -> Tensor:
    """`x` with the axes (batch, head, position, feature)."""
    build = node.build
    if x.rank == 4:
        if node.has(count):
            build.same(x.shape[1], node.integer(count), f"the heads and {count!r}")
        return x
    require_shape(build, x, (None,) * 3, "an input that is not split into heads")
    return split_heads(build, x, node.integer(count))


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


def _bias(node: Node, mask: Tensor, dtype: np.dtype, keys: Dim) -> Tensor:
    build, bias = node.build, as_bias(node.build, mask, dtype)
    if node.version >= 24 and mask.rank:
        length = mask.shape[-1]
        build.check(~less(keys, length), "the mask has {} keys, but there are {}", length, keys)
        bias = shifted(
            build, bias, (0,) * mask.rank, build.shape((*mask.shape[:-1], keys)), -np.inf
        )
    return bias
