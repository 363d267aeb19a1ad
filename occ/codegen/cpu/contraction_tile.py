"""One register tile of a contraction: a few rows by a few vectors of columns, with the tail fused.

Each step of the reduction loads the vectors of the right operand, which `pack-operands` has laid
out in panels, and broadcasts one element of the left operand for each row. Rows are addressed one
by one, so a convolution needs no im2col copy.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code, buffer_type, constant_buffer
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings, fold, reduce_over, sweep
from occ.codegen.cpu import tile
from occ.codegen.cpu.dot import Dots, Factors
from occ.codegen.cpu.prefetching import Stream, fetch_rows, fetch_scales, fetch_tail
from occ.codegen.cpu.tile import Point
from occ.codegen.cpu.tiling import Tiling
from occ.ir import index, mlir
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value
from occ.ir.patterns import Contraction, extents, padding_of
from occ.ir.rewrite import Rewriter, replacing
from occ.ir.scalar import Load, Scalar, Tensor, const, is_op, walk
from occ.schedule.contraction import is_padded
from occ.schedule.nest import Blocks, Nest, Reduction
from occ.targets.dots import Dot

_BLOCK = 512  # terms of a long sum at a time; between blocks, the totals leave the registers
_MAX_FILLED = 1 << 16  # elements that stand for a row of padding


@dataclass
class ContractionTile:
    code: Code
    nest: Nest
    contraction: Contraction
    tiling: Tiling
    panel: Dim
    stream: Stream | None

    def emit(self, first_row: Dim, rows: int, is_rare: bool) -> None:
        code, columns = self.code, self.contraction.column.extent

        def sum_up(start: Dim, active: Dim) -> list[Value]:
            lines, vectors = self.rows(first_row, rows), self._vectors(start, active)
            if self.tiling.prefetch:
                fetch_tail(code, self.nest, self.contraction, lines, start, self.width)
            # smmla takes rows in pairs.
            lines += lines[-1:] * (rows % (self.dot.rows if self.dot else 1))
            sums = self._sum_blocks(tile.grid(lines, vectors), len(vectors), first_row + rows)
            return sums[: rows * len(vectors)]

        def finish(sums: list[Value], start: Dim, active: Dim) -> None:
            is_compact = is_rare or active != self.width or self.tiling.tail_loop
            if is_compact and rows > 1:
                self.finish_spilt(first_row, self._spilt(rows, sums), start, active)
                return
            vectors = self._vectors(start, active)
            for row, first in zip(
                self.rows(first_row, rows), range(0, len(sums), len(sums) // rows)
            ):
                tile.finish(code, self.nest, tile.grid([row], vectors), sums[first:])

        if is_padded(code, self.nest, self.contraction, self.width):
            sums = sum_up(self.panel * self.width, self.width)
            tile.at_strip(code, self.panel, columns, self.width, lambda s, n: finish(sums, s, n))
        else:
            tile.at_strip(
                code, self.panel, columns, self.width, lambda s, n: finish(sum_up(s, n), s, n)
            )

    @cached_property
    def _reduction(self) -> Reduction:
        assert self.nest.reduction
        return self.nest.reduction

    @property
    def dot(self) -> Dot | None:
        return self.tiling.dot

    @property
    def width(self) -> int:
        return self.tiling.tile[1]

    @cached_property
    def _lanes(self) -> Lanes:
        return Lanes(self.code.lanes(self._reduction.term.dtype))

    def rows(self, first: Dim, count: int = 1) -> list[Bindings]:
        axes = self.contraction.rows
        return [tuple(zip(axes, index.unflatten(first + r, extents(axes)))) for r in range(count)]

    def _vectors(self, start: Dim, active: Dim, lanes: Lanes | None = None) -> list[Point]:
        lanes = lanes or self._lanes
        return tile.vectors_along(
            self.contraction.column, start, active, self.width // lanes.count, lanes
        )

    def _sum_blocks(self, points: list[Point], vectors: int, next_row: Dim) -> list[Value]:
        code, reduction = self.code, self._reduction
        dots = (
            Dots(code, self.dot, reduction.axes[-1], vectors, self.tiling.run) if self.dot else None
        )
        if (blocks := reduction.blocks) is None:
            return self._sum(
                points, dots, tile.starting_sums(code, reduction, points), (), next_row
            )
        outer = replace(reduction, term=blocks.term)
        total, start = _with_start(blocks)

        def add_block(block: Bindings, totals: list[Value]) -> list[Value]:
            places = [(Rewriter((*point.bindings, *block)), point.lanes) for point in points]
            if self.stream and self.stream.turns == 1:
                column = self.contraction.column
                first = Rewriter([*points[0].bindings, *block, (column, self.panel * self.width)])
                scales = [
                    x for x in blocks.term.loads if column in x.leaves and x is not blocks.total
                ]
                fetch_scales(
                    code,
                    [x for load in scales for x in first(load).loads],
                    self.width,
                    self.tiling.lookahead // 2,
                )
            starts = [payload.emit(code, at(start), lanes) for at, lanes in places]
            for (at, lanes), value in zip(places, self._sum(points, dots, starts, block, next_row)):
                payload.give(code, at(total), lanes, value)
            return [
                fold(code, "add", s, at(blocks.term), lanes)
                for s, (at, lanes) in zip(totals, places)
            ]

        return sweep(
            code,
            outer,
            reduction.outer_axes,
            tile.starting_sums(code, outer, points),
            add_block,
            1,
            _BLOCK,
        )

    def _sum(
        self,
        points: list[Point],
        dots: Dots | None,
        sums: list[Value],
        block: Bindings,
        next_row: Dim,
    ) -> list[Value]:
        code, reduction, unroll = self.code, self._reduction, self.tiling.unroll
        loops = reduction.inner_axes[:-1] if dots else reduction.inner_axes
        *outer_loops, axis = loops[: len(loops) - self.tiling.unrolled_loops]
        inner = loops[len(outer_loops) + 1 :]
        depth, inner_points = axis.extent, index.points(extents(inner))
        terms = len(inner_points) * (self.dot.group if self.dot else 1)

        def innermost(outer: Bindings, sums: list[Value]) -> list[Value]:
            factors = self._factors(points, (*block, *outer), reduction.inner_axes[len(outer) :])

            def advance(sums: list[Value], steps: Iterable[Dim]) -> list[Value]:
                at = [
                    (*zip((axis, *inner), (step, *point)),)
                    for step in steps
                    for point in inner_points
                ]
                return self._advance(sums, dots, factors, at)

            def iteration(number: Dim, sums: list[Value]) -> list[Value]:
                rolled, position = zip(*block, *outer, (axis, number))
                if self.stream:
                    self.stream.fetch(
                        code, position, [*extents(rolled[:-1]), depth // unroll], unroll * terms
                    )
                if len(rolled) == 1:
                    fetch_rows(
                        code,
                        self.nest,
                        self.contraction,
                        next_row,
                        number * unroll * terms * self.tiling.tile[0],
                    )
                return advance(sums, (number * unroll + k for k in range(unroll)))

            if isinstance(depth, int) and (
                depth < unroll or (depth == unroll and not (block or inner))
            ):
                return advance(sums, range(depth))
            sums = reduce_over(
                code,
                reduction,
                depth // unroll,
                sums,
                iteration,
                unroll * len(inner_points),
                _BLOCK,
            )
            if (rest := depth % unroll) == 0:
                return sums
            with code.loop(rest, sums, "k") as last:
                last.values = advance(last.values, [depth - rest + last.index])
            return last.values

        sums = dots.exchanged(sums) if dots else sums
        sums = sweep(
            code, reduction, outer_loops, sums, innermost, depth * len(inner_points), _BLOCK
        )
        return dots.exchanged(sums) if dots else sums

    def _factors(self, points: list[Point], outer: Bindings, loops: Sequence[Var]) -> Factors:
        lefts: dict[Scalar, Scalar] = {}
        factors = []
        for point in points:
            at_point = Rewriter((*point.bindings, *outer))
            if (left := at_point(self.contraction.left)) not in lefts:
                lefts[left] = self._without_padding_test(left, loops)
            factors.append(
                (lefts[left], at_point(self.contraction.right), point.lanes or self._lanes)
            )
        return factors

    def _advance(
        self, sums: list[Value], dots: Dots | None, factors: Factors, steps: Sequence[Bindings]
    ) -> list[Value]:
        each = [[(at(a), at(b), lanes) for a, b, lanes in factors] for at in map(Rewriter, steps)]
        if dots:
            return dots.add(sums, each)
        if self.code.target.multiplies_by_lane and len(steps) == self._lanes.count:
            self._load_rows(each)
        for step in each:
            sums = [fold(self.code, "add", s, a * b, lanes) for s, (a, b, lanes) in zip(sums, step)]
        return sums

    def _load_rows(self, steps: Sequence[Factors]) -> None:
        """Loads several steps of each row as one vector, whose lanes the FMAs then pick."""
        code, whole = self.code, self._lanes
        for row in dict.fromkeys(zip(*([(a, lanes) for a, _, lanes in step] for step in steps))):
            if not isinstance(first := row[0][0], Load):
                continue
            if [x for x, _ in row] == [first.tensor[first.offset + k] for k in range(len(row))]:
                vector = payload.emit(code, first.tensor[first.offset + whole.lane], whole)
                for lane, (element, lanes) in enumerate(row):
                    payload.give(
                        code, element, lanes, payload.shuffle(vector, [lane] * whole.count)
                    )

    def _without_padding_test(self, left: Scalar, loops: Sequence[Var]) -> Scalar:
        """Points a row that lies in the padding at a constant, to keep the test out of loops."""
        padded = next((x for x in walk(left) if padding_of(x)), None)
        if (
            padded is None
            or not (padding := padding_of(padded))
            or not padding[0].leaves.isdisjoint(loops)
        ):
            return left
        code, (inside, read, fill) = self.code, padding
        start = Rewriter((loop, 0) for loop in loops).dim(read.offset)
        low, high = index.bounds(step := read.offset - start)
        if low < 0 or high >= _MAX_FILLED or not index.leaves(step) <= set(loops):
            return left
        row, test = Tensor(read.dtype, (index.symbol("%unknown"),)), payload.emit(code, inside)
        name = f"all_{fill.value.tobytes().hex()}_{high + 1}x{fill.dtype}"
        buffers = code.values[read.tensor], constant_buffer(name, np.full(high + 1, fill.value))
        choices = (
            [mlir.value("memref.cast", [buffer], buffer_type(row)) for buffer in buffers],
            [code.index(start), code.index(0)],
        )
        code.values[row], offset = (
            mlir.value("arith.select", [test, a, b], a.type) for a, b in choices
        )
        return replacing(left, padded, row[code.new_symbol(offset) + step])

    def spill_area(self, rows: int) -> Tensor:
        spilt = Tensor(self._reduction.total.dtype, (rows, self.width))
        self.code.values[spilt] = self.code.stack_buffer(spilt)
        return spilt

    def _spilt(self, rows: int, sums: list[Value]) -> Tensor:
        spilt, lanes = self.spill_area(rows), self._lanes
        for total, (row, vector) in zip(sums, np.ndindex(rows, len(sums) // rows)):
            payload.store(self.code, spilt[row, vector * lanes.count + lanes.lane], total, lanes)
        return spilt

    def finish_spilt(self, first_row: Dim, spilt: Tensor, start: Dim, active: Dim) -> None:
        """Applies the tail in a loop over the rows."""
        code, lanes, rows = self.code, self._lanes, spilt.shape[0]
        if active == self.width:
            lanes = Lanes(self.tiling.tail_vectors * lanes.count)
        vectors = self._vectors(start, active, lanes)
        with code.loop(rows, name="row") as loop:
            offsets = range(0, len(vectors) * lanes.count, lanes.count)
            totals = [
                payload.emit(code, spilt[loop.index, at + lanes.lane], lanes) for at in offsets
            ]
            tile.finish(
                code, self.nest, tile.grid(self.rows(first_row + loop.index), vectors), totals
            )


def _with_start(blocks: Blocks) -> tuple[Scalar, Scalar]:
    """If the term only uses a block's total plus something, the total starts from that."""
    users = [x for x in walk(blocks.term) if blocks.total in x.args]
    if len(users) == 1 and is_op(users[0], "add") and blocks.total not in users[0].args[1].loads:
        return users[0], users[0].args[1]
    return blocks.total, const(0, blocks.total.dtype)
