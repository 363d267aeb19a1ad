"""Reductions across memory, with the lanes along the result: depthwise convolution and pooling."""

from collections.abc import Sequence

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings, sweep
from occ.codegen.cpu.tile import (
    Point,
    accumulate,
    at_strip,
    finish,
    for_strips,
    grid,
    starting_sums,
    vectors_along,
)
from occ.ir import index
from occ.ir.index import Dim, Expr, Var
from occ.ir.mlir import Value
from occ.ir.patterns import conjuncts, estimate, extents, factors_of, has_branch, padding_of
from occ.ir.rewrite import Rewriter, replacing
from occ.ir.scalar import Const, Scalar, all_of, apply, is_op, when
from occ.ir.semantics import identity
from occ.schedule.nest import Nest, Reduction


def emit_window(
    code: Code, nest: Nest, *, tile: tuple[int, int], split: str, unroll_taps: bool = False
) -> None:
    """Neighbouring points along the last but one axis share a tile, and so share their reads."""
    assert nest.reduction
    *outer, channel = nest.axes
    row = outer.pop() if outer else None
    length = row.extent if row is not None else 1
    lanes = Lanes(code.lanes(nest.reduction.term.dtype))
    height, width = tile
    splits_rows, splits_channels = split == "rows", split == "channels"
    strips = index.ceildiv(channel.extent, width) if splits_channels else 1
    parts = index.ceildiv(length, height) if splits_rows else 1
    shape = (*extents(outer), parts, strips)
    points = (height if splits_rows else length) * (width if splits_channels else channel.extent)

    with code.tasks(index.product(shape), nest.work(code, points)) as task:
        *position, part, strip = code.unflatten(task, shape)

        def emit_rows(start: Dim, size: Dim) -> None:
            if isinstance(size, Expr):
                with code.loop(size) as step:
                    emit_rows(start + step.index, 1)
                return
            line = tuple(zip(outer, position))
            rows = [line + (((row, start + r),) if row is not None else ()) for r in range(size)]

            def emit_strip(first: Dim, active: Dim) -> None:
                def emit_vectors(at: Dim, size: Dim) -> None:
                    vectors = vectors_along(channel, first + at, size, width // lanes.count, lanes)
                    _emit_tile(code, nest, grid(rows, vectors), row, unroll_taps)

                if isinstance(active, Expr) and width > lanes.count:  # or all would be masked
                    for_strips(code, active, lanes.count, emit_vectors)
                else:
                    emit_vectors(0, active)

            if splits_channels:
                at_strip(code, strip, channel.extent, width, emit_strip)
            else:
                for_strips(code, channel.extent, width, emit_strip)

        if splits_rows:
            at_strip(code, part, length, height, emit_rows)
        elif isinstance(length, int) and has_branch(nest.reduction.term):
            # With the two ends peeled off, every test against the padding has a known answer.
            last = (length - 1) // height * height
            emit_rows(0, height)
            for_strips(code, max(last - height, 0), height, lambda at, n: emit_rows(height + at, n))
            if last:
                emit_rows(last, length - last)
        else:
            for_strips(code, length, height, emit_rows)


def _emit_tile(
    code: Code, nest: Nest, points: Sequence[Point], row: Var | None, unroll_taps: bool
) -> None:
    reduction = nest.reduction
    assert reduction
    looped = list(reduction.axes)
    taps = looped.pop() if unroll_taps else None
    shared, term = _skippable(reduction, {row, nest.axes[-1], taps})
    terms = [Rewriter(point.bindings)(term) for point in points]
    shared = Rewriter(points[0].bindings)(shared)

    def add_line(step: Bindings, sums: list[Value]) -> list[Value]:
        def add_taps() -> list[Value]:
            totals = sums
            for tap in range(estimate(taps.extent)) if taps is not None else [0]:
                at = (*step, (taps if taps is not None else 0, tap))
                totals = accumulate(code, reduction.combiner, totals, terms, points, at)
            return totals

        inside = Rewriter(step)(shared)
        if isinstance(inside, Const):
            return add_taps() if inside.value else sums
        return code.branch(
            payload.emit(code, inside), add_taps, lambda: sums, [s.type for s in sums]
        )

    sums, unrolled = starting_sums(code, reduction, points), 1 if taps is None else taps.extent
    finish(code, nest, points, sweep(code, reduction, looped, sums, add_line, unrolled))


def _skippable(reduction: Reduction, per_point: set[Var | None]) -> tuple[Scalar, Scalar]:
    """Splits off the padding tests that a whole tile shares, where padding adds nothing."""
    factors = factors_of(reduction.term, reduction.combiner) or (reduction.term,)
    for position, factor in enumerate(factors):
        padded = factor.args[0] if is_op(factor, "cast", "decode") else factor
        if padding := padding_of(padded):
            condition, read, fill = padding
            if fill.value == identity(reduction.combiner, fill.dtype):
                tests = conjuncts(condition)
                shared = [test for test in tests if test.leaves.isdisjoint(per_point)]
                rest = when(all_of([test for test in tests if test not in shared]), read, fill)
                rest = replacing(factor, padded, rest)
                others = factors[:position] + factors[position + 1 :]
                return all_of(shared), apply("mul", rest, *others) if others else rest
    return all_of([]), reduction.term
