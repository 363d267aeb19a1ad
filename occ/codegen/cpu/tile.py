"""A register tile: accumulators for a few points of a reduction, and the tail applied to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings, fold
from occ.ir import index
from occ.ir.index import Dim, Expr
from occ.ir.mlir import Value
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar
from occ.ir.semantics import identity
from occ.schedule.nest import Nest, Reduction


@dataclass(frozen=True)
class Point:
    """Where one accumulator lies in the nest's parallel loops."""

    bindings: Bindings
    lanes: Lanes | None


def vectors_along(axis: Dim, start: Dim, width: Dim, count: int, lanes: Lanes) -> list[Point]:
    """Up to `count` vectors that cover `width` steps of a loop from `start`."""
    offsets = range(0, count * lanes.count, lanes.count)
    return [
        Point(((axis, start + offset + lanes.lane),), lanes.first(width - offset))
        for offset in offsets
        if not index.is_nonnegative(offset - width)
    ]


def grid(rows: Sequence[Bindings], vectors: Sequence[Point]) -> list[Point]:
    return [Point(row + vector.bindings, vector.lanes) for row in rows for vector in vectors]


def starting_sums(code: Code, reduction: Reduction, points: Sequence[Point]) -> list[Value]:
    dtype = reduction.term.dtype
    start = identity(reduction.combiner, dtype)
    return [code.constant(start, dtype, p.lanes.count if p.lanes else None) for p in points]


def accumulate(
    code: Code,
    combiner: str,
    sums: Sequence[Value],
    terms: Sequence[Scalar],
    points: Sequence[Point],
    step: Bindings,
) -> list[Value]:
    """One step of the reduction at every point. Reads that points share are emitted once."""
    at_step = Rewriter(step)
    return [fold(code, combiner, s, at_step(t), p.lanes) for s, t, p in zip(sums, terms, points)]


def finish(code: Code, nest: Nest, points: Sequence[Point], sums: Sequence[Value]) -> None:
    """Applies the tail to each total and stores it."""
    assert nest.reduction
    for point, total in zip(points, sums):
        at_point = Rewriter(point.bindings)
        payload.give(code, at_point(nest.reduction.total), point.lanes, total)
        store_point(code, nest, point)


def store_point(code: Code, nest: Nest, point: Point) -> None:
    at_point = Rewriter(point.bindings)
    target = at_point(nest.target)
    assert isinstance(target, Load)
    payload.store(code, target, payload.emit(code, at_point(nest.value), point.lanes), point.lanes)


def for_strips(code: Code, extent: Dim, width: int, emit: Callable[[Dim, Dim], None]) -> None:
    """Calls `emit(start, size)` in a loop over whole strips, then for any shorter last one."""
    whole = extent // width
    if whole != 0:
        with code.loop(whole, name="strip") as strip:
            emit(strip.index * width, width)
    if (rest := extent % width) != 0:
        code.if_less(0, rest, lambda: emit(whole * width, _below(code, rest, width)))


def at_strip(
    code: Code, strip: Dim, extent: Dim, width: int, emit: Callable[[Dim, Dim], None]
) -> None:
    """Calls `emit(start, size)` for one strip, which may turn out to be a shorter last one."""
    whole, rest = extent // width, extent % width
    if rest == 0:
        emit(strip * width, width)
    else:
        code.if_less(
            strip,
            whole,
            lambda: emit(strip * width, width),
            lambda: emit(whole * width, _below(code, rest, width)),
        )


def _below(code: Code, x: Dim, limit: int) -> Dim:
    return code.let(x, limit) if isinstance(x, Expr) else x
