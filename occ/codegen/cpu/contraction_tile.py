"""One register tile of a contraction: a few rows by a few vectors of columns, with the tail fused.

Each step of the reduction loads the vectors of the right operand, which `pack-operands` has laid
out in panels, and broadcasts one element of the left operand for each row. Rows are addressed one
by one, so a convolution needs no im2col copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code, buffer_type, enclosing_module
from occ.codegen.common.payload import Lanes
from occ.codegen.cpu import tile
from occ.codegen.cpu.dot import add_dot, left_operand, right_operand
from occ.codegen.cpu.sums import reduce_over, sweep
from occ.codegen.cpu.tile import Bindings, Point
from occ.ir import index, mlir
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value, ir
from occ.ir.patterns import Contraction, extents, padding_of
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor
from occ.schedule.contraction import FMA
from occ.schedule.nest import Nest, Reduction
from occ.targets.dots import Dot

_BLOCK = 512  # terms of a long sum at a time; between blocks, the totals leave the registers

Factors = list[tuple[Scalar, Scalar, Lanes]]


@dataclass(frozen=True)
class Tiling:
    """A contraction's schedule. A step of a fused kernel has no slices or blocks of its own."""

    tile: tuple[int, int]
    instruction: str
    unroll: int
    tail_loop: bool
    tail_vectors: int
    panel: int = 0
    slice: int = 0
    slices_outside: bool = False
    block_tiles: int = 0
    min_blocks: int = 1
    groups: int = 1
    prefetch: bool = False
    panels_first: bool = False


@dataclass(frozen=True)
class Stream:
    """Panels that come from memory, one after another."""

    ahead: Dim  # the offset of the next one
    turn: Dim  # the position of this tile among those that use the present one
    turns: Dim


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
            points = tile.grid(self._rows(first_row, rows), self._vectors(start, active))
            self._prefetch_tail(first_row, rows, start)
            sums = tile.starting_sums(code, self._reduction, points)
            return self._sweep(points, sums, first_row + rows)

        def finish(sums: list[Value], start: Dim, active: Dim) -> None:
            is_compact = is_rare or active != self.width or self.tiling.tail_loop
            if is_compact and rows > 1:
                self._finish_in_loop(first_row, rows, start, active, sums)
                return
            vectors = self._vectors(start, active)
            for row, first in zip(
                self._rows(first_row, rows), range(0, len(sums), len(sums) // rows)
            ):
                tile.finish(code, self.nest, tile.grid([row], vectors), sums[first:])

        if self._is_padded():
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

    @cached_property
    def dot(self) -> Dot | None:
        """If there is one, it does the innermost reduction loop."""
        is_dot = self.tiling.instruction != FMA
        return self.code.target.dot(self._reduction.term.dtype) if is_dot else None

    @property
    def width(self) -> int:
        return self.tiling.tile[1]

    @cached_property
    def _loops(self) -> Sequence[Var]:
        return self._reduction.axes[:-1] if self.dot else self._reduction.axes

    @cached_property
    def _lanes(self) -> Lanes:
        return Lanes(self.code.lanes(self._reduction.term.dtype))

    def _is_padded(self) -> bool:
        """Whether the last panel can be read whole, although the columns may end inside it."""
        column, new_var = self.contraction.column, self.code.new_var
        anywhere = new_var(index.ceildiv(column.extent, self.width)) * self.width + new_var(
            self.width
        )
        right = Rewriter([(column, anywhere)])(self.contraction.right)
        return all(
            all(map(index.is_within, load.indices, load.tensor.shape)) for load in right.loads
        )

    def _rows(self, first: Dim, count: int = 1) -> list[Bindings]:
        axes = self.contraction.rows
        return [tuple(zip(axes, index.unflatten(first + r, extents(axes)))) for r in range(count)]

    def _vectors(self, start: Dim, active: Dim, lanes: Lanes | None = None) -> list[Point]:
        lanes = lanes or self._lanes
        return tile.vectors_along(
            self.contraction.column, start, active, self.width // lanes.count, lanes
        )

    def _sweep(self, points: list[Point], sums: list[Value], next_row: Dim) -> list[Value]:
        code, reduction, unroll = self.code, self._reduction, self.tiling.unroll
        *outer_loops, axis = self._loops
        depth = axis.extent

        def innermost(outer: Bindings, sums: list[Value]) -> list[Value]:
            factors = self._factors(points, outer, axis)
            if isinstance(depth, int) and depth <= unroll:
                return self._advance(sums, factors, axis, range(depth))

            def iteration(number: Dim, sums: list[Value]) -> list[Value]:
                position = [*(step for _, step in outer), number]
                self._prefetch_panel(position, [*extents(outer_loops), depth // unroll])
                self._prefetch_rows(next_row, number)
                return self._advance(
                    sums, factors, axis, [number * unroll + k for k in range(unroll)]
                )

            sums = reduce_over(code, reduction, depth // unroll, sums, iteration, unroll, _BLOCK)
            if (rest := depth % unroll) == 0:
                return sums
            with code.loop(rest, sums, "k") as last:
                last.values = self._advance(last.values, factors, axis, [depth - rest + last.index])
            return last.values

        return sweep(code, reduction, outer_loops, sums, innermost, depth, _BLOCK)

    def _factors(self, points: list[Point], outer: Bindings, axis: Var) -> Factors:
        lefts: dict[Scalar, Scalar] = {}
        factors = []
        for point in points:
            at_point = Rewriter((*point.bindings, *outer))
            if (left := at_point(self.contraction.left)) not in lefts:
                lefts[left] = self._without_padding_test(left, axis)
            factors.append(
                (lefts[left], at_point(self.contraction.right), point.lanes or self._lanes)
            )
        return factors

    def _advance(
        self, sums: list[Value], factors: Factors, axis: Var, steps: Sequence[Dim]
    ) -> list[Value]:
        if self.code.target.multiplies_by_lane and len(steps) == self._lanes.count and not self.dot:
            self._load_rows(factors, axis, steps)
        for step in steps:
            at = Rewriter([(axis, step)])
            sums = [self._add(s, at(a), at(b), lanes) for s, (a, b, lanes) in zip(sums, factors)]
        return sums

    def _load_rows(self, factors: Factors, axis: Var, steps: Sequence[Dim]) -> None:
        """Loads several steps of each row as one vector, whose lanes the FMAs then pick."""
        code, whole = self.code, self._lanes
        for left, lanes in dict.fromkeys((left, lanes) for left, _, lanes in factors):
            if isinstance(left, Load) and index.coefficient(left.offset, axis) == 1:
                row = payload.emit(code, Rewriter([(axis, steps[0] + whole.lane)])(left), whole)
                for lane, step in enumerate(steps):
                    element = payload.shuffle(row, [lane] * whole.count)
                    payload.give(code, Rewriter([(axis, step)])(left), lanes, element)

    def _add(self, total: Value, left: Scalar, right: Scalar, lanes: Lanes) -> Value:
        code, group = self.code, self._reduction.axes[-1]
        if self.dot is None:
            return tile.fold(code, "add", total, left * right, lanes)
        row = left_operand(code, self.dot, left, group)
        return add_dot(self.dot, total, row, right_operand(code, self.dot, right, group, lanes))

    def _without_padding_test(self, left: Scalar, axis: Var) -> Scalar:
        """Points a row that lies in the padding at zeros, to keep the test out of the loop."""
        code, padding = self.code, padding_of(left)
        if padding is None or axis in padding[0].leaves or not isinstance(axis.extent, int):
            return left
        inside, read, fill = padding
        if any(fill.value.tobytes()) or index.coefficient(read.offset, axis) != 1:
            return left
        row, test = Tensor(read.dtype, (index.symbol("%unknown"),)), payload.emit(code, inside)
        buffers = (code.values[read.tensor], _zeros(read.dtype, axis.extent))
        choices = (
            [mlir.value("memref.cast", [buffer], buffer_type(row)) for buffer in buffers],
            [code.index(read.offset - axis), code.index(0)],
        )
        code.values[row], offset = (
            mlir.value("arith.select", [test, a, b], a.type) for a, b in choices
        )
        return row[code.new_symbol(offset) + axis]

    def _prefetch_panel(self, position: Sequence[Dim], shape: Sequence[Dim]) -> None:
        """Spreads the fetch of the next panel evenly over the tiles that use this one."""
        right, stream = self.contraction.right.loads[0], self.stream
        per_step = self.width * (self.dot.group if self.dot else 1)
        # With a single turn there is no arithmetic to hide the fetch behind.
        if stream is None or stream.turns == 1:
            return
        if index.coefficient(right.offset, self._loops[-1]) != per_step:
            return
        share = index.ceildiv(self.tiling.unroll * per_step, stream.turns)
        start = index.flatten([stream.turn, *position], [stream.turns, *shape]) * share
        start += stream.ahead
        line = self.code.target.cache_line // right.dtype.itemsize
        for offset in range(0, share if isinstance(share, int) else 1, line):
            payload.prefetch(self.code, self.code.values[right.tensor], start + offset, locality=2)

    def _prefetch_rows(self, first_row: Dim, iteration: Dim) -> None:
        """Fetches the next tile's part of the left operand, if that lies in one piece."""
        rows, left = self.contraction.rows, self.contraction.left.loads[0]
        if len(rows) != 1 or len(self._loops) != 1 or left.children:
            return
        if index.coefficient(left.offset, rows[0]) == self.nest.depth:
            origin = [(axis, 0) for axis in self._reduction.axes]
            start = Rewriter([*origin, (rows[0], first_row)]).dim(left.offset)
            share = self.tiling.unroll * self.tiling.tile[0] * (self.dot.group if self.dot else 1)
            payload.prefetch(self.code, self.code.values[left.tensor], start + iteration * share, 3)

    def _prefetch_tail(self, first_row: Dim, rows: int, start: Dim) -> None:
        """A column of tiles strides through the result too widely for the hardware to follow."""
        code, found = self.code, self.contraction
        if self.stream is None or not found.rows:
            return
        for load in (self.nest.target, *self.nest.value.loads):
            is_strided = load.leaves.issuperset((found.rows[-1], found.column))
            if is_strided and not load.children and load.tensor in code.values:
                line = code.target.cache_line // load.dtype.itemsize
                # The last element too, as the caller's buffers need not be aligned.
                columns = (*range(0, self.width - 1, line), self.width - 1)
                for row, column in product(self._rows(first_row, rows), columns):
                    offset = Rewriter([*row, (found.column, start + column)]).dim(load.offset)
                    payload.prefetch(code, code.values[load.tensor], offset, locality=3)

    def _finish_in_loop(
        self, first_row: Dim, rows: int, start: Dim, active: Dim, sums: list[Value]
    ) -> None:
        code, lanes = self.code, self._lanes
        spilt = Tensor(self._reduction.term.dtype, (rows, self.width))
        code.values[spilt] = code.stack_buffer(spilt)
        for total, (row, vector) in zip(sums, np.ndindex(rows, len(sums) // rows)):
            payload.store(code, spilt[row, vector * lanes.count + lanes.lane], total, lanes)
        if active == self.width:
            lanes = Lanes(self.tiling.tail_vectors * lanes.count)
        vectors = self._vectors(start, active, lanes)
        with code.loop(rows, name="row") as loop:
            offsets = range(0, len(vectors) * lanes.count, lanes.count)
            totals = [
                payload.emit(code, spilt[loop.index, at + lanes.lane], lanes) for at in offsets
            ]
            tile.finish(
                code, self.nest, tile.grid(self._rows(first_row + loop.index), vectors), totals
            )


def _zeros(dtype: np.dtype, count: int) -> Value:
    name, zeros = f"zeros_{count}x{dtype}", buffer_type(Tensor(dtype, (count,)))
    module = enclosing_module()
    if name not in ir.SymbolTable(module):
        type_ = ir.RankedTensorType.get([count], zeros.element_type)
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
            mlir.memref_global(
                name, zeros, ir.DenseElementsAttr.get(np.zeros(count, dtype), type=type_)
            )
    return mlir.value("memref.get_global", [], zeros, name=ir.FlatSymbolRefAttr.get(name))
