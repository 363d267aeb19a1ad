"""Attention, as two contractions around a plain softmax, which is the form that the passes fuse."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from occ.ir.index import Dim, Shape, Var, leaves, loop_vars, maximum
from occ.ir.patterns import period_of
from occ.ir.scalar import Operand, Scalar, Tensor, apply, cast, equal, less, select, when
from occ.ir.semantics import BOOL, F64
from occ.ops.builder import Builder
from occ.ops.checks import check_range, equal_share, require_shape
from occ.ops.products import matrix_product
from occ.ops.reductions import softmax_along, unless_all_masked
from occ.ops.views import matrix_transpose


class Attended(NamedTuple):
    """The result, and each stage of the scores, which end in the axes (query, key)."""

    result: Tensor
    scaled: Tensor
    capped: Tensor
    logits: Tensor
    weights: Tensor


def attend(
    build: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: Operand | None = None,
    cap: float = 0,
    bias: Tensor | None = None,
    is_visible: Callable[[Shape], Scalar] | None = None,
    in_float64: bool = False,
    or_zeros: bool = False,
) -> Attended:
    """The operands end in the axes (position, feature). The axes before those broadcast.

    A key that is not visible scores minus infinity, even where its product is NaN. A query that
    sees no key gives NaN, `or_zeros`. `in_float64` is for the softmax alone.
    """
    if (share := _share(build, q, k, v)) > 1:
        rows = _Rows(build, share, q.shape[-2])
        bias = bias and rows.grouped(build.broadcast_to(bias, (*q.shape[:-1], k.shape[-2])))
        found = attend(
            build,
            rows.grouped(q),
            *map(rows.once, (k, v)),
            scale=scale,
            cap=cap,
            bias=bias,
            is_visible=is_visible and (lambda i: is_visible(rows.ungrouped_place(i))),
            in_float64=in_float64,
            or_zeros=or_zeros,
        )
        return Attended(*map(rows.ungrouped, found))
    products = matrix_product(build, q, matrix_transpose(build, k))
    factor = (
        1 / apply("sqrt", cast(q.shape[-1], q.dtype)) if scale is None else cast(scale, q.dtype)
    )
    scaled = capped = build.map(lambda x: x * factor, products)
    if cap > 0:
        capped = build.map(lambda x: apply("tanh", x / cap) * cap, scaled)
    logits = build.map(Scalar.__add__, capped, bias) if bias else capped
    if is_visible:
        logits = masked(build, logits, is_visible)
    wide = build.converted(logits, F64) if in_float64 else logits
    weights = build.converted(softmax_along(build, wide, [logits.rank - 1]), q.dtype)
    result = matrix_product(build, weights, build.converted(v, q.dtype))
    if or_zeros:
        result, weights = (
            unless_all_masked(build, x, logits, [logits.rank - 1]) for x in (result, weights)
        )
    return Attended(result, scaled, capped, logits, weights)


def _share(build: Builder, q: Tensor, k: Tensor, v: Tensor) -> int:
    """How many neighbouring heads read the same keys and values, where the queries may be few."""
    if q.rank < 3 or not q.shape[:-2] == k.shape[:-2] == v.shape[:-2]:
        return 1
    if not isinstance(heads := q.shape[-3], int) or heads < 2 or isinstance(k.shape[-2], int):
        return 1
    shares = set()
    for x in k, v:
        *_, head, _, _ = axes = loop_vars(x.shape)
        assert isinstance(head, Var)
        offset = build.viewed(x[axes]).offset
        shares.add(period_of(offset, head) if head in leaves(offset) else heads)
    return shares.pop() if len(shares) == 1 and heads % min(shares) == 0 else 1


@dataclass(frozen=True)
class _Rows:
    """Makes rows of the heads that share keys and values, so that one tile serves them all."""

    build: Builder
    share: int
    queries: Dim

    def ungrouped_place(self, i: Shape) -> Shape:
        *outer, group, row, column = i
        return (*outer, group * self.share + row % self.share, row // self.share, column)

    def grouped(self, x: Tensor) -> Tensor:
        shape = (*x.shape[:-3], x.shape[-3] // self.share, self.queries * self.share, x.shape[-1])
        return self.build.compute(shape, lambda i: x[self.ungrouped_place(i)])

    def ungrouped(self, x: Tensor) -> Tensor:
        def element(i: Shape) -> Scalar:
            *outer, head, query, column = i
            return x[(*outer, head // self.share, query * self.share + head % self.share, column)]

        shape = (*x.shape[:-3], x.shape[-3] * self.share, self.queries, x.shape[-1])
        return self.build.compute(shape, element)

    def once(self, x: Tensor) -> Tensor:
        shape = (*x.shape[:-3], x.shape[-3] // self.share, *x.shape[-2:])
        return self.build.compute(shape, lambda i: x[(*i[:-3], i[-3] * self.share, *i[-2:])])


def masked(build: Builder, x: Tensor, is_visible: Callable[[Shape], Scalar]) -> Tensor:
    return build.compute(x.shape, lambda i: select(is_visible(i), x[i], -math.inf))


def as_bias(build: Builder, mask: Tensor, dtype: np.dtype) -> Tensor:
    """A boolean mask becomes 0 where it is set, and minus infinity elsewhere."""
    if mask.dtype != BOOL:
        return build.converted(mask, dtype)
    return build.map(lambda keeps: select(keeps, cast(0, dtype), -math.inf), mask)


def shared_heads(build: Builder, x: Tensor, heads: Dim) -> Tensor:
    """Keys or values, with each head repeated for the neighbouring query heads that share it."""
    share = equal_share(build, heads, x.shape[-3], "query heads")
    shape = (*x.shape[:-3], heads, *x.shape[-2:])
    return (
        x if share == 1 else build.compute(shape, lambda i: x[(*i[:-3], i[-3] // share, *i[-2:])])
    )


def split_heads(build: Builder, x: Tensor, heads: Dim) -> Tensor:
    """From the axes (batch, position, feature) to (batch, head, position, feature)."""
    depth = equal_share(build, x.shape[2], heads, "features")
    return build.transpose(build.reshape(x, (*x.shape[:2], heads, depth)), (0, 2, 1, 3))


def merged_heads(build: Builder, x: Tensor) -> Tensor:
    batch, heads, positions, depth = x.shape
    return build.reshape(build.transpose(x, (0, 2, 1, 3)), (batch, positions, heads * depth))


def rotated_pairs(
    build: Builder, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool
) -> Tensor:
    """Turns pairs of the leading features of `x`, which is (batch, head, position, feature)."""
    require_shape(build, cos, (None, None), "the cosines")
    require_shape(build, sin, cos.shape, "the sines")
    half, places = cos.shape[1], build.broadcast_to(positions, (x.shape[0], x.shape[2]))
    build.check(apply("le", 2 * half, x.shape[3]), "the caches are too wide: {}", half)
    check_range(build, positions, cos.shape[0], "index {} is out of range for a table of {} rows")

    def element(i: Shape) -> Scalar:
        def turned(side: Dim, pair: Dim, other: Dim) -> Scalar:
            angle = places[i[0], i[2]], pair
            across = x[(*i[:3], other)] * sin[angle]
            return x[i] * cos[angle] + select(equal(side, 0), -across, across)

        d, width = i[3], maximum(half, 1)
        if is_interleaved:
            y = turned(d % 2, d // 2, d + 1 - 2 * (d % 2))
        else:
            y = turned(d // width, d % width, (d + half) % (2 * width))
        return when(less(d, 2 * half), y, x[i])

    return build.compute(x.shape, element)
