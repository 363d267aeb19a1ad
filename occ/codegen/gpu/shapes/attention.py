"""Attention in one kernel: a workgroup takes some rows through the keys, a block at a time.

Each row keeps the largest score so far, and rescales its sums when that grows. So the scores never
leave the workgroup.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

from occ.codegen.common import payload
from occ.codegen.common.sums import Bindings
from occ.codegen.gpu.shapes.contraction import reads_of, store_totals
from occ.codegen.gpu.shapes.launching import Launcher
from occ.codegen.gpu.shapes.register_tiles import RegisterTile, Totals
from occ.codegen.gpu.shapes.staging import Resident, Staged, Window, sum_steps
from occ.codegen.gpu.shapes.together import at, emit_together, run_at, store_together
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index
from occ.ir.elementary.powers import headroom
from occ.ir.graph import Schedule
from occ.ir.index import Dim
from occ.ir.mlir import Value
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Scalar, apply, const, equal, less, select
from occ.ir.semantics import F32
from occ.schedule.gpu.attention import WIDTH, Attention
from occ.schedule.gpu.products import size_of
from occ.schedule.gpu.runs import THREADS
from occ.schedule.gpu.tilings import PADDING

Item = TypeVar("Item")


@dataclass(frozen=True)
class _SoFar:
    """For each of a thread's rows: the largest score, its own share of the total, and its sums."""

    largest: Sequence[Value]
    totals: Sequence[Value]
    sums: Sequence[Value]

    @staticmethod
    def of(values: Sequence[Value], rows: int) -> "_SoFar":
        return _SoFar(values[:rows], values[rows : 2 * rows], values[2 * rows :])


def emit_attention(launcher: Launcher, found: Attention, schedule: Schedule) -> None:
    height = schedule["tile"][0]
    grid = (size_of(found.batch), index.ceildiv(size_of(found.rows), height))
    with launcher.launch(index.product(grid), THREADS) as (code, number):
        batch, block = code.unflatten(number, grid)
        (point,) = run_at(code, found.batch, batch, 1)
        _Attending(code, found, schedule, point, Window(found.rows, block * height)).emit()


class _Attending:
    def __init__(
        self, code: Workgroup, found: Attention, schedule: Schedule, batch: Bindings, rows: Window
    ) -> None:
        self._code, self._found, self._schedule, self._batch, self._rows = (
            code,
            found,
            schedule,
            batch,
            rows,
        )
        self._first, self._second = found.tilings(*schedule["tile"])
        self._scores, self._mixes = (
            RegisterTile(code, x, F32) for x in (self._first, self._second)
        )
        self._points = [self._row_at(row) for row in self._scores.rows]
        self._length = found.key.extent
        # Values are scaled down so that sums which are divided only at the end cannot overflow.
        self._scale = headroom(self._length, F32) if found.is_normalised else const(1, F32)

    def _row_at(self, row: Dim) -> Bindings:
        number = self._code.clamped(self._rows.first + row, size_of(self._rows.axes))
        return (*self._batch, *run_at(self._code, self._rows.axes, number, 1)[0])

    def emit(self) -> None:
        code, count, keys = self._code, len(self._points), self._first.columns
        lowest, zero = code.constant(-math.inf, F32), code.constant(0, F32)
        start = [*[lowest] * count, *[zero] * count, *self._mixes.zeros()]
        with code.loop(self._blocks(), start, "keys") as loop:
            first = loop.index * keys
            so_far, weights = self._weighed(
                _SoFar.of(loop.values, count), self._products(first), first
            )
            loop.values = [
                *so_far.largest,
                *so_far.totals,
                *self._mixed(so_far.sums, weights, first),
            ]
        self._store(_SoFar.of(loop.values, count))

    def _blocks(self) -> Dim:
        whole = index.ceildiv(self._length, self._first.columns)
        if not self._schedule.get("skip_masked"):
            return whole
        last_row = Rewriter(self._row_at(self._first.rows - 1))
        seen = reduce(index.maximum, [0, *map(last_row.dim, self._found.ends)])
        seen = self._code.let(index.minimum(seen, self._length), self._length + 1)
        return index.ceildiv(seen, self._first.columns)

    def _staged(self, name: str, x: Scalar, outer: Window, size: int, depth: Window) -> Staged:
        reads = reads_of(self._schedule, name)
        return Staged(self._code, self._first, at(x, self._batch), outer, size, depth, *reads)

    def _products(self, first: Dim) -> list[Value]:
        found, tiling, features = self._found, self._first, Window(self._found.features)
        operands = (
            self._staged("queries", found.queries, self._rows, tiling.rows, features),
            self._staged("keys", found.keys, Window([found.key], first), tiling.columns, features),
        )
        depth, tile = size_of(found.features), self._scores
        if not index.is_nonnegative(depth - 1):
            self._code.barrier()  # for the second product's tiles, in case this one takes no step
        return sum_steps(self._code, tiling, tile.multiply, operands, depth, tile.zeros())

    def _row_scores(self, row: Bindings, products: Sequence[Value], first: Dim) -> list[Scalar]:
        code, found, scores = self._code, self._found, []
        for column, product in zip(self._scores.columns, products):
            key = ((found.key, code.clamped(first + column, self._length)),)
            with code.scope():  # past the end, two keys may be one
                payload.give(code, at(found.product, row, key), None, product)
                score = select(
                    less(first + column, self._length), at(found.score, row, key), -math.inf
                )
                value = payload.emit(code, score)
            scores.append(code.held(value, F32))
        return scores

    def _weighed(
        self, old: _SoFar, products: Sequence[Value], first: Dim
    ) -> tuple[_SoFar, list[Value]]:
        """The rows' state once it has been rescaled for a block, and the block's weights."""
        code, count = self._code, len(self._points)
        scores = [
            self._row_scores(row, own, first)
            for row, own in zip(self._points, _split(products, count))
        ]
        own = [
            payload.emit(code, reduce(lambda a, b: apply("max", a, b), row, code.held(before, F32)))
            for row, before in zip(scores, old.largest)
        ]
        largest = code.combined("max", F32, own, WIDTH)
        totals, sums, weights = list[Scalar](), list[Scalar](), list[Scalar]()
        for k, row in enumerate(scores):
            before, now = code.held(old.largest[k], F32), code.held(largest[k], F32)
            shift = select(equal(now, -math.inf), 0.0, now)  # no key so far is visible
            shrink = apply("exp", before - shift)
            powers = [apply("exp", score - shift) for score in row]
            totals.append(sum(powers, code.held(old.totals[k], F32) * shrink))
            if self._found.drops_nan:  # which the total remembers
                shrink, *powers = (select(equal(x, x), x, 0.0) for x in (shrink, *powers))
            weights += powers
            sums += [code.held(x, F32) * shrink for x in _split(old.sums, count)[k]]
        values = [emit_together(code, scalars) for scalars in (totals, sums, weights)]
        return _SoFar(largest, *values[:2]), values[2]

    def _mixed(self, sums: Sequence[Value], weights: Sequence[Value], first: Dim) -> list[Value]:
        code, found, tiling, keys = self._code, self._found, self._second, self._first.columns
        buffer = code.shared(F32, tiling.rows * (keys + PADDING), "weights")
        resident = Resident(buffer, keys + PADDING, tiling.depth)
        places = [
            resident.tile(0)(row, key) for row in self._scores.rows for key in self._scores.columns
        ]
        store_together(code, places, weights)
        columns, depth = Window(found.columns), Window([found.key], first)
        values = self._staged("values", found.values * self._scale, columns, tiling.columns, depth)
        return sum_steps(code, tiling, self._mixes.multiply, (resident, values), keys, sums)

    def _store(self, last: _SoFar) -> None:
        code, found, count = self._code, self._found, len(self._points)
        totals, nest = code.combined("add", F32, last.totals, WIDTH), found.nest
        runs = _split(self._mixes.own_totals(last.sums), count)
        for largest, total, own in zip(last.largest, totals, runs):
            top, has_keys = code.held(largest, F32), less(0, self._length)
            # A row that sees no key has weights of NaN.
            spoilt = select(equal(top, -math.inf) & has_keys, const(math.nan, F32), 1.0)
            whole = code.held(total, F32) * spoilt
            given = {found.largest: top, found.total: whole}
            stand_ins = Rewriter(on_load=lambda load, given=given: given.get(load, load))  # type: ignore[misc]
            row = nest.rewritten(stand_ins).rewritten(Rewriter(self._batch))
            for run in own:
                sums = [code.held(x, F32) * spoilt for x in run.values]
                if found.is_normalised:
                    sums = [select(has_keys, x / (whole * self._scale), 0.0) for x in sums]
                if found.drops_nan:  # a value that is not finite still shows
                    zeros = (code.held(x, F32) * 0.0 + 0.0 for x in run.values)
                    sums = [select(equal(whole, whole), *pair) for pair in zip(sums, zeros)]
                finished = Totals(run.row, run.column, emit_together(code, sums))
                store_totals(
                    code, row, self._rows, Window(found.columns), finished, self._schedule["run"]
                )


def _split(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    size = len(items) // count
    return [items[k : k + size] for k in range(0, len(items), size)]
