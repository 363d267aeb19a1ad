"""Sorting, and what follows from an order. NaN comes after every number."""

from collections.abc import Sequence
from typing import Any

from occ.frontends.pytorch.call import Call, axis_of
from occ.frontends.pytorch.promotion import promoted, rounded
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, cast, equal, less, select
from occ.ir.semantics import I64
from occ.ops.builder import replaced
from occ.ops.checks import require_shape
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


@aten("median.dim")
def median(call: Call, x: Tensor, dim: int, keeps: bool) -> list[Tensor]:
    """The lower of the two middle elements, or NaN if there is one."""
    build, axis = call.build, axis_of(x, dim)
    values, indices = sort(call, build.reshape(x, x.shape or (1,)), axis, False)
    last = values.shape[axis] - 1
    build.check(less(-1, last), "its axis is empty")

    def chosen(y: Tensor) -> Tensor:
        def element(i: Shape) -> Scalar:
            end, middle = replaced(i, axis, last), replaced(i, axis, last // 2)
            return select(equal(values[end], values[end]), y[middle], y[end])

        kept = build.compute(replaced(y.shape, axis, 1), element)
        return kept if keeps and x.rank else build.reshape(kept, replaced(y.shape, axis))

    return [chosen(values), chosen(indices)]


aten("median")(lambda call, x: median(call, call.build.reshape(x, (x.size,)), 0, False)[0])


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
