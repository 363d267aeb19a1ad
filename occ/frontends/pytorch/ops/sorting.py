"""Sorting, and what follows from an order. NaN comes after every number."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from occ.frontends.pytorch.call import Call, axis_of
from occ.frontends.pytorch.promotion import promoted, rounded
from occ.frontends.pytorch.registry import aten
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
    within,
)
from occ.ir.semantics import I64
from occ.ops.builder import replaced
from occ.ops.checks import require_shape
from occ.ops.reductions import accumulated, extreme_position
from occ.ops.sorting import top_k


@aten("topk")
def extremes(
    call: Call, x: Tensor, count: Dim, dim: int, largest: bool, *_: Any
) -> Sequence[Tensor]:
    if not x.rank:
        return [x, call.build.full((), 0)]
    return top_k(call.build, x, count, axis=axis_of(x, dim), largest=largest)


@aten("sort")
def sort(call: Call, x: Tensor, dim: int, descending: bool) -> Sequence[Tensor]:
    return extremes(call, x, (x.shape or (1,))[axis_of(x, dim)], dim, descending)


aten("sort.stable")(lambda call, x, _, dim, descending: sort(call, x, dim, descending))


def _at_rank(
    call: Call, x: Tensor, dim: int, keeps: bool, rank: Callable[[Tensor, int], Tensor]
) -> list[Tensor]:
    """The element of each sorted line that `rank` picks, and its index."""
    build, axis = call.build, axis_of(x, dim)
    values, indices = sort(call, build.reshape(x, x.shape or (1,)), axis, False)
    build.check(less(0, values.shape[axis]), "its axis is empty")
    ranks = rank(values, axis)

    def chosen(y: Tensor) -> Tensor:
        kept = build.compute(ranks.shape, lambda i: y[replaced(i, axis, as_index(ranks[i]))])
        return kept if keeps and x.rank else build.reshape(kept, replaced(y.shape, axis))

    return [chosen(values), chosen(indices)]


@aten("median.dim", "nanmedian.dim")
def median(call: Call, x: Tensor, dim: int, keeps: bool) -> list[Tensor]:
    """The lower of the two middle elements. A NaN wins, unless they are left out."""

    def rank(values: Tensor, axis: int) -> Tensor:
        is_number = call.build.map(lambda x: cast(equal(x, x), I64), values)
        counts, length = call.build.reduce_axes(is_number, [axis], "add"), values.shape[axis]
        if call.name.startswith("nan"):
            return call.build.map(lambda count: apply("max", count - 1, 0) >> 1, counts)
        return call.build.map(
            lambda count: select(count < length, count, (length - 1) // 2), counts
        )

    return _at_rank(call, x, dim, keeps, rank)


@aten("median", "nanmedian")
def whole_median(call: Call, x: Tensor) -> Tensor:
    return median(call, call.build.reshape(x, (x.size,)), 0, False)[0]


@aten("kthvalue")
def kth(call: Call, x: Tensor, k: Dim, dim: int, keeps: bool) -> list[Tensor]:
    def rank(values: Tensor, axis: int) -> Tensor:
        length = values.shape[axis]
        call.build.check(within(k - 1, length), "k is {}, but its axis has {}", k, length)
        return call.build.full(replaced(values.shape, axis, 1), k - 1)

    return _at_rank(call, x, dim, keeps, rank)


@aten("mode")
def mode(call: Call, x: Tensor, dim: int, keeps: bool) -> list[Tensor]:
    """The smallest of the most frequent, where it last occurs."""

    def rank(values: Tensor, axis: int) -> Tensor:
        def start(i: Shape) -> Scalar:
            before = values[replaced(i, axis, maximum(i[axis] - 1, 0))]
            return select(equal(values[i], before), 0, i[axis])

        build = call.build
        starts = accumulated(build, build.compute(values.shape, start), axis, partial(apply, "max"))
        runs = build.compute(values.shape, lambda i: from_index(i[axis]) - starts[i])
        return extreme_position(build, runs, axis, "max")

    return _at_rank(call, x, dim, keeps, rank)


@aten("searchsorted.Tensor", "searchsorted.Scalar")
def search_sorted(
    call: Call, lines: Tensor, values: Any, _: bool, is_right: bool, side: Any = None, *__: Any
) -> Tensor:
    """Counts the elements that come before each value, so their order does not matter."""
    given = (values, lines) if call.name.startswith("bucketize") else (lines, values)
    type_, outer = promoted(call, *given), lines.rank - 1
    lines, values = (call.tensor(rounded(call, x, type_), type_.held) for x in (lines, values))
    if outer:
        require_shape(call.build, values, (*lines.shape[:-1], None), "the values")

    def is_before(i: Shape, k: Shape) -> Scalar:
        bound = lines[(*i[:outer], *k)]
        return cast(
            ~(bound > values[i] if is_right or side == "right" else bound >= values[i]), I64
        )

    return call.build.reduce(values.shape, lines.shape[-1:], "add", is_before)


aten("bucketize.Tensor", "bucketize.Scalar")(
    lambda call, values, bounds, *options: search_sorted(call, bounds, values, *options)
)
