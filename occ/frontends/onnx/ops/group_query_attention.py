"""ONNX Runtime's GroupQueryAttention: a step of a decoder, with its cache of keys and values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.attention import attend_by_heads, read_heads
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import (
    Scalar,
    Tensor,
    apply,
    as_index,
    cast,
    equal,
    from_index,
    less,
    select,
    when,
    within,
)
from occ.ir.semantics import I64
from occ.ops.attention import merged_heads, rotated_pairs
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape
from occ.ops.views import split_along


@dataclass(frozen=True)
class _Step:
    """Where a step's tokens lie in each sequence of the batch. Positions count from its start."""

    build: Builder
    queries: Dim
    total: Dim  # the length of the longest sequence, or more
    capacity: Dim  # of the past
    sliding: int | None  # the window, if the cache keeps only the latest tokens
    ends: Tensor  # the length after this step, without padding
    starts: Tensor  # the position of the first query
    counts: Tensor | None  # how many queries are no padding, if the others stay out of the cache

    @property
    def room(self) -> Dim:
        """The rows that hold the past and the new tokens together."""
        return self.capacity + self.queries if self.sliding else maximum(self.total, self.capacity)

    def evicted(self, length: Scalar) -> Scalar:
        """A sliding cache that overflows drops enough tokens to leave only the window."""
        if not self.sliding:
            return from_index(0)
        stride = maximum(self.capacity - self.sliding + 1, 1)
        return (apply("max", length - self.capacity, 0) + (stride - 1)) / stride * stride

    def position(self, batch: Dim, row: Dim) -> Scalar:
        """Of the token in a row of what `joined` gives."""
        return self.evicted(self.starts[batch]) + row

    def joined(self, past: Tensor | None, new: Tensor) -> Tensor:
        """A layer that shares another's cache has no new tokens: the past holds them already."""
        build, count = self.build, new.shape[2]
        require_shape(build, new, (self.ends.size, None, None, None), "the keys and values")
        fits = equal(count, self.queries) | (equal(count, 0) & bool(past and not self.sliding))
        build.check(fits, "it has {} new keys for {} queries", count, self.queries)
        if past is not None:
            require_shape(build, past, (*new.shape[:2], self.capacity, new.shape[3]), "the past")

        def element(i: Shape) -> Scalar:
            first = self.starts[i[0]] + (self.queries - count)
            row = i[2] - as_index(first - self.evicted(self.starts[i[0]]))
            is_new = within(row, count) & (less(row, self.counts[i[0]]) if self.counts else True)
            fresh = when(is_new, new[i[0], i[1], row, i[3]], 0)
            return when(less(row, 0) & less(i[2], self.capacity), past[i], fresh) if past else fresh

        return build.compute((*new.shape[:2], self.room, new.shape[3]), element)

    def present(self, joined: Tensor) -> Tensor:
        def element(i: Shape) -> Scalar:
            dropped = self.evicted(self.ends[i[0]]) - self.evicted(self.starts[i[0]])
            row = i[2] + as_index(dropped)
            return when(within(row, self.room), joined[i[0], i[1], row, i[3]], 0)

        shape = (*joined.shape[:2], self.capacity, joined.shape[3])
        return self.build.compute(shape, element) if self.sliding else joined


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    node: Node,
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_keys: Tensor,
    total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    *rest: Tensor | None,
) -> list[Tensor]:
    build, counts = node.build, rest[4] if len(rest) > 4 else None
    node.refuse_inputs("k_scale", "v_scale", "q_norm_weight", "k_norm_weight")
    node.ignore("kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")
    if (past_key is None) != (past_value is None):
        raise OccError("past_key and past_value go together")
    q, k, v = _heads(node, q, k, v)
    step = _read_step(node, q, past_key, last_keys, total, counts)
    node.ignore("rotary_interleaved")
    if node.flag("do_rotary"):
        if cos is None or sin is None:
            raise OccError("'do_rotary' needs cos_cache and sin_cache")
        is_interleaved = node.flag("rotary_interleaved")
        q, k = (
            rotated_pairs(build, x, _places(step, x, positions), cos, sin, is_interleaved)
            for x in (q, k)
        )
    k, v = step.joined(past_key, k), step.joined(past_value, v)
    bias = bias and _bias_by_row(step, bias, q)
    scale, cap = node.real("scale") or None, node.real("softcap")
    has_sinks = node.integer("smooth_softmax") == 1 or sinks is not None
    is_visible = _visibility(node, step, stops_at_end=has_sinks or cap > 0)
    y, *_, logits, _ = attend_by_heads(build, q, k, v, bias, is_visible, scale, cap)
    if has_sinks:
        y = _drained(build, y, logits, sinks or build.full(y.shape[1:2], 0, y.dtype))
    return [merged_heads(build, y), step.present(k), step.present(v)]


def _heads(node: Node, q: Tensor, k: Tensor | None, v: Tensor | None) -> list[Tensor]:
    """Without keys and values, the query holds all three."""
    require_shape(node.build, q, (None,) * 3, "the query")
    counts = ("num_heads", "kv_num_heads", "kv_num_heads")
    if k is None and v is None:
        heads = list(map(node.integer, counts))
        depth = equal_share(node.build, q.shape[2], sum(heads), "features")
        q, k, v = split_along(node.build, q, 2, [n * depth for n in heads])
    if k is None or v is None:
        raise OccError("key and value go together")
    return [read_heads(node, x, count) for x, count in zip((q, k, v), counts)]


def _read_step(
    node: Node,
    q: Tensor,
    past: Tensor | None,
    last_keys: Tensor,
    given_total: Tensor,
    given_counts: Tensor | None,
) -> _Step:
    """A step with as many queries as the total is the prompt. It may be padded on the right."""
    build, (batch, _, queries, _) = node.build, q.shape
    total = build.size(build.dim(cast(build.item(given_total, "the total"), I64)), "the total")
    capacity = past.shape[2] if past and past.rank == 4 else 0

    def each(x: Tensor, what: str) -> Tensor:
        build.check(equal(x.size, batch), f"{what} must have {{}} entries", batch)
        return build.converted(build.reshape(x, (batch,)), I64)

    ends = build.map(lambda last: last + 1, each(last_keys, "seqlens_k"))
    if counts := given_counts and each(given_counts, "query_seqlens"):
        starts = build.map(Scalar.__sub__, ends, counts)
    else:
        starts = build.map(lambda end: select(equal(total, queries), 0, end - queries), ends)
    window = node.integer("local_window_size") if node.flag("sliding_window_cache") else None
    if window is not None:
        fits = less(0, window) & ~less(capacity, window)
        build.check(fits, "a sliding cache of {} cannot hold a window of {}", capacity, window)
    step = _Step(build, queries, total, capacity, window, ends, starts, counts)

    def is_sound(_: Shape, b: Shape) -> Scalar:
        start, end = starts[b], ends[b]
        is_held = (start <= capacity) & (end <= step.room) | bool(window)
        return (start >= 0) & is_held & (within(counts[b], queries + 1) if counts else end >= 0)

    build.check(build.reduce((), (batch,), "and", is_sound)[()], "seqlens_k does not fit the cache")
    return step


def _places(step: _Step, x: Tensor, given: Tensor | None) -> Tensor:
    """The position of each token of `x` for the rotary embedding."""
    build, (batch, _, count, _) = step.build, x.shape
    if given is not None:
        given = build.broadcast_to(given, (batch, step.queries))
        build.check(~less(step.queries, count), "it has more new keys than queries")

    def place(i: Shape) -> Scalar:
        if given is None:
            place = step.starts[i[0]] + i[1]
        else:
            # In a prompt, every sequence counts on from the batch's first position.
            is_prompt = equal(step.total, step.queries) & (step.counts is None)
            place = select(is_prompt, cast(given[0, 0], I64) + i[1], cast(given[i], I64))
        return select(less(i[1], step.counts[i[0]]), place, 0) if step.counts else place

    return build.compute((batch, count), place)


def _visibility(node: Node, step: _Step, stops_at_end: bool) -> Callable[[Shape], Scalar]:
    """ONNX Runtime slides the window on over padding, but with a cap or sinks it stops there."""
    window, is_causal = node.integer("local_window_size"), node.flag("causal")
    if not is_causal and (window >= 0 or step.counts):
        raise OccError("'local_window_size' and query_seqlens need 'causal'")

    def is_visible(i: Shape) -> Scalar:
        query, key, end = step.starts[i[0]] + i[2], step.position(i[0], i[3]), step.ends[i[0]]
        behind = (apply("min", query, end - 1) if stops_at_end else query) - key
        is_near = ((behind >= 0) | (not is_causal)) & ((behind < window) | (window < 0))
        return is_near & (key < end)

    return is_visible


def _bias_by_row(step: _Step, bias: Tensor, q: Tensor) -> Tensor:
    """The bias has a column for each position, where the scores have one for each cached row."""
    build, shape = step.build, (*q.shape[:3], step.total)
    bias = build.broadcast_to(bias, shape)

    def element(i: Shape) -> Scalar:
        key = as_index(step.position(i[0], i[3]))
        return when(less(key, step.total), bias[(*i[:3], key)], 0)

    return build.compute((*shape[:3], step.room), element)


def _drained(build: Builder, y: Tensor, logits: Tensor, sinks: Tensor) -> Tensor:
    """Each head's sink is one more logit in the softmax, with a value of zero."""
    require_shape(build, sinks, y.shape[1:2], "head_sink")
    largest = build.reduce_axes(logits, [3], "max")
    powers = build.map(lambda x, largest: apply("exp", x - largest), logits, largest)

    def kept(largest: Scalar, total: Scalar, sink: Scalar) -> Scalar:
        return select(equal(largest, -np.inf), 0, total / (total + apply("exp", sink - largest)))

    totals, sinks = build.reduce_axes(powers, [3], "add"), build.reshape(sinks, (sinks.size, 1, 1))
    return build.map(Scalar.__mul__, y, build.map(kept, largest, totals, sinks))
