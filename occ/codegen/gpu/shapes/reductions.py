"""Reductions that threads share. In a row they lie side by side, and in a column apart."""

from collections.abc import Sequence

from occ.codegen.common import payload
from occ.codegen.common.sums import Bindings, fold, reduce_over
from occ.codegen.gpu.shapes.launching import Launcher
from occ.codegen.gpu.shapes.together import at, emit_together, run_at, store_points
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index
from occ.ir.index import Dim
from occ.ir.mlir import Value
from occ.ir.patterns import factors_of
from occ.ir.semantics import identity
from occ.schedule.gpu.products import size_of
from occ.schedule.gpu.rows import Rows
from occ.schedule.gpu.runs import THREADS
from occ.schedule.nest import Nest, Reduction

_PLAIN_TERMS = 256  # for each thread, between two compensated additions


def _partial_totals(
    code: Workgroup,
    reduction: Reduction,
    points: Sequence[Bindings],
    lane: Dim,
    width: int,
    run: int,
) -> list[Value]:
    """For each point, combines every `width`-th run of its terms, from that of number `lane`."""
    runs, combiner = size_of(reduction.axes) // run, reduction.combiner

    def take(number: Dim, totals: list[Value]) -> list[Value]:
        steps = run_at(code, reduction.axes, code.let(number, runs), run)
        terms = [[at(reduction.term, point, step) for step in steps] for point in points]
        parts = [x for own in terms for term in own for x in factors_of(term, combiner) or [term]]
        emit_together(code, parts)
        for step in zip(*terms):
            totals = [fold(code, combiner, total, term, None) for total, term in zip(totals, step)]
        return totals

    def turn(count: Dim, totals: list[Value]) -> list[Value]:
        if index.is_within(number := count * width + lane, runs):
            return take(number, totals)
        types = [total.type for total in totals]
        return code.branch(
            code.less(number, runs), lambda: take(number, totals), lambda: totals, types
        )

    dtype = reduction.term.dtype
    start = [code.constant(identity(combiner, dtype), dtype)] * len(points)
    return reduce_over(code, reduction, index.ceildiv(runs, width), start, turn, run, _PLAIN_TERMS)


def _give(
    code: Workgroup, reduction: Reduction, points: Sequence[Bindings], totals: Sequence[Value]
) -> None:
    for point, total in zip(points, totals):
        payload.give(code, at(reduction.total, point), None, total)


def emit_rows(launcher: Launcher, rows: Rows, *, width: int, run: int, together: int) -> None:
    """`width` threads take `together` rows through each reduction, and then store them."""
    count, each = size_of(rows.axes) // together, THREADS // width
    with launcher.launch(index.ceildiv(count, each), THREADS) as (code, workgroup):
        number, lane = workgroup * each + code.thread // width, code.thread % width
        points = run_at(code, rows.axes, code.clamped(number, count), together)
        for reduction in rows.reductions:
            totals = _partial_totals(code, reduction, points, lane, width, run)
            totals = code.combined(reduction.combiner, reduction.term.dtype, totals, width)
            _give(code, reduction, points, totals)
        stored = run if rows.inner else 1
        runs = size_of(rows.inner) // stored

        def store_run(place: Dim) -> None:
            steps = run_at(code, rows.inner, code.let(place, runs), stored)
            store_points(code, rows.target, rows.value, [(*x, *y) for x in points for y in steps])

        def store() -> None:
            with code.loop(index.ceildiv(runs, width)) as turn:
                code.if_less(place := turn.index * width + lane, runs, lambda: store_run(place))

        code.if_less(number, count, store)


def emit_columns(launcher: Launcher, nest: Nest, *, width: int, run: int) -> None:
    """Neighbouring threads take neighbouring results, and `width` sets of them the terms."""
    reduction, count, each = nest.reduction, size_of(nest.axes) // run, THREADS // width
    assert reduction
    with launcher.launch(index.ceildiv(count, each), THREADS) as (code, workgroup):
        lane, place = code.unflatten(code.thread, (width, each))
        number, dtype = workgroup * each + place, reduction.term.dtype
        points = run_at(code, nest.axes, code.clamped(number, count), run)
        totals = _partial_totals(code, reduction, points, lane, width, 1)
        buffers = [code.shared(dtype, THREADS, "partials") for _ in totals if width > 1]
        for buffer, total in zip(buffers, totals):
            payload.store(code, buffer[code.thread], total)
        if buffers:
            code.barrier()

        def store() -> None:
            sums = totals
            if buffers:
                with code.loop(width - 1, sums, "lane") as loop:
                    others = (buffer[(loop.index + 1) * each + place] for buffer in buffers)
                    loop.values = [
                        fold(code, reduction.combiner, a, b, None)
                        for a, b in zip(loop.values, others)
                    ]
                sums = loop.values
            _give(code, reduction, points, sums)
            store_points(code, nest.target, nest.value, points)

        code.if_less(lane, 1, lambda: code.if_less(number, count, store))
