"""Contractions: matrix products and convolutions, in register tiles with the tail fused.

A tile is a few rows by a few vectors of columns. Each step of the reduction loads the vectors of
the right operand, which `pack-operands` has laid out in panels, and broadcasts one element of the
left operand for each row. Rows are addressed one by one, so a convolution needs no im2col copy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from occ.codegen import blocking, payload, tile
from occ.codegen.code import Code, buffer_type, enclosing_module
from occ.codegen.nest import Nest, Reduction
from occ.codegen.payload import Lanes
from occ.ir import index, mlir
from occ.ir.index import Binary, Dim, Expr, Var
from occ.ir.mlir import Value, ir
from occ.ir.patterns import Contraction, cost, estimate, extents, padding_of
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Scalar, Tensor, apply

_UNROLL = 4
_MAX_UNROLLED_DEPTH = 8
_MAX_INLINE_TAIL = 10  # a costlier tail runs in a loop over the tile's rows


def panel_width(contraction: Contraction) -> int | None:
    """The width of the right operand's panels, if it is packed."""
    atoms = (a for load in contraction.right.loads for a in index.all_atoms(load.offset))
    divisors = {a.right for a in atoms if isinstance(a, Binary) and a.left is contraction.column}
    return next((d for d in divisors if isinstance(d, int) and len(divisors) == 1), None)


def emit_contraction(code: Code, nest: Nest, contraction: Contraction) -> None:
    reduction, column = nest.reduction, contraction.column
    assert reduction
    dtype, height = reduction.term.dtype, contraction.height
    lanes = Lanes(code.lanes(dtype))
    width = panel_width(contraction) or 0
    if not 0 < width <= 8 * lanes.count or width % lanes.count:
        width = blocking.tile_width(code.target, dtype, height, column.extent)
    rows = blocking.tile_rows(code.target, width // lanes.count)
    tiles, panels = index.ceildiv(height, rows), index.ceildiv(column.extent, width)
    batch = extents(contraction.batch)
    plan = blocking.Blocking(1, 1, streams=False)
    if not code.in_task:
        step_bytes = nest.depth * dtype.itemsize
        plan = blocking.choose_blocking(
            code.target, index.product(batch), tiles, panels, rows * step_bytes, width * step_bytes
        )
    shape = (*batch, plan.blocks, plan.groups)
    points = index.ceildiv(height, plan.blocks) * index.ceildiv(panels, plan.groups) * width

    with code.tasks(index.product(shape), nest.work(code, points)) as task:
        *position, block, group = code.unflatten(task, shape)
        at_batch = Rewriter(zip(contraction.batch, position))
        first_tile, tile_count = _share(code, block, tiles, plan.blocks)
        first_panel, panel_count = _share(code, group, panels, plan.groups)
        with code.loop(panel_count) as panel_loop, code.loop(tile_count) as tile_loop:
            emitter = _TileEmitter(
                code,
                nest.rewritten(at_batch),
                replace(
                    contraction, left=at_batch(contraction.left), right=at_batch(contraction.right)
                ),
                lanes,
                width,
                panel=code.let(first_panel + panel_loop.index, panels),
                turn=(tile_loop.index, index.ceildiv(tiles, plan.blocks)) if plan.streams else None,
            )
            _at_row_tile(
                code, code.let(first_tile + tile_loop.index, tiles), height, rows, emitter.emit
            )


def _share(code: Code, part: Dim, total: Dim, parts: Dim) -> tuple[Dim, Dim]:
    """Where one of `parts` nearly equal shares of `total` starts, and its size."""
    if parts == 1 or parts == total:
        return part, total if parts == 1 else 1
    start, end = (part * total // parts, (part + 1) * total // parts)
    size = end - start
    return start, code.new_symbol(code.index(size)) if isinstance(size, Expr) else size


def _at_row_tile(
    code: Code, number: Dim, height: Dim, rows: int, emit: Callable[[Dim, int, bool], None]
) -> None:
    """Calls `emit(first row, rows, is rare)` for each size that the tile may have."""
    if isinstance(height, int):
        # Tiles that differ by one row keep the pipes fuller than whole tiles and a stub would.
        small, larger = divmod(height, -(-height // rows))
        code.if_less(
            number,
            larger,
            lambda: emit(number * (small + 1), small + 1, False),
            lambda: emit(number * small + larger, small, False),
        )
        return

    def emit_rest() -> None:
        start, rest = number * rows, height - number * rows
        for size in (size for size in (4, 2, 1) if size < rows):
            left_over = rest % (2 * size)
            first = start + rest - left_over
            code.if_less(size - 1, left_over, lambda: emit(first, size, True))  # noqa: B023

    code.if_less(number, height // rows, lambda: emit(number * rows, rows, False), emit_rest)


@dataclass
class _TileEmitter:
    code: Code
    nest: Nest
    contraction: Contraction
    lanes: Lanes
    width: int
    panel: Dim
    turn: tuple[Dim, Dim] | None  # which of how many tiles this is, if they prefetch a panel

    @property
    def reduction(self) -> Reduction:
        assert self.nest.reduction
        return self.nest.reduction

    def emit(self, first_row: Dim, rows: int, is_rare: bool) -> None:
        code, columns = self.code, self.contraction.column.extent

        def sum_up(start: Dim, active: Dim) -> list[Value]:
            points = tile.grid(
                [self._row(first_row + r) for r in range(rows)], self._vectors(start, active)
            )
            sums = tile.starting_sums(code, self.reduction, points)
            return self._sweep(self.reduction.axes, points, sums, ())

        def finish(sums: list[Value], start: Dim, active: Dim) -> None:
            is_compact = is_rare or active != self.width or cost(self.nest.value) > _MAX_INLINE_TAIL
            per_row = len(sums) // rows
            totals = [sums[r * per_row : (r + 1) * per_row] for r in range(rows)]
            self._finish(first_row, self._vectors(start, active), totals, is_compact)

        if self._is_padded() and estimate(columns) > self.width:
            sums = sum_up(self.panel * self.width, self.width)
            tile.at_strip(code, self.panel, columns, self.width, lambda s, n: finish(sums, s, n))
        else:
            tile.at_strip(
                code, self.panel, columns, self.width, lambda s, n: finish(sum_up(s, n), s, n)
            )

    def _is_padded(self) -> bool:
        """Whether the last panel can be read whole, although the columns end inside it."""
        right, column = self.contraction.right, self.contraction.column
        panels = self.code.new_var(index.ceildiv(column.extent, self.width))
        whole = Rewriter([(column, panels * self.width + self.code.new_var(self.width))])
        return panel_width(self.contraction) == self.width and all(
            (stride := index.coefficient(whole.dim(load.offset), panels)) is not None
            and (load.tensor.size % (stride * index.ceildiv(column.extent, self.width)) == 0)
            for load in right.loads
        )

    def _row(self, row: Dim) -> tile.Bindings:
        axes = self.contraction.rows
        return tuple(zip(axes, index.unflatten(row, extents(axes))))

    def _vectors(self, start: Dim, active: Dim) -> list[tile.Point]:
        count = self.width // self.lanes.count
        return tile.vectors_along(self.contraction.column, start, active, count, self.lanes)

    def _sweep(
        self, axes: Sequence[Var], points: list[tile.Point], sums: list[Value], step: tile.Bindings
    ) -> list[Value]:
        code, axis = self.code, axes[0]
        if len(axes) > 1:
            with code.loop(axis.extent, sums) as loop:
                loop.values = self._sweep(
                    axes[1:], points, loop.values, (*step, (axis, loop.index))
                )
            return loop.values

        lefts: dict[Scalar, Scalar] = {}
        terms = []
        for point in points:
            at_point = Rewriter((*point.bindings, *step))
            if (left := at_point(self.contraction.left)) not in lefts:
                lefts[left] = self._without_padding_test(left, axis)
            terms.append(apply("mul", lefts[left], at_point(self.contraction.right)))

        def advance(totals: list[Value], start: Dim, count: int) -> list[Value]:
            for offset in range(count):
                totals = tile.accumulate(
                    code, "add", totals, terms, points, ((axis, start + offset),)
                )
            return totals

        depth = axis.extent
        if isinstance(depth, int) and depth <= _MAX_UNROLLED_DEPTH:
            return advance(sums, 0, depth)
        with code.loop(depth // _UNROLL, sums) as loop:
            self._prefetch(
                index.flatten(
                    [*(i for _, i in step), loop.index],
                    [*extents(self.reduction.axes[:-1]), depth // _UNROLL],
                )
            )
            loop.values = advance(loop.values, loop.index * _UNROLL, _UNROLL)
        done = depth // _UNROLL * _UNROLL
        if depth - done == 0:
            return loop.values
        with code.loop(depth - done, loop.values) as rest:
            rest.values = advance(rest.values, done + rest.index, 1)
        return rest.values

    def _without_padding_test(self, left: Scalar, axis: Var) -> Scalar:
        """Points a row that lies in the padding at zeros, to keep the test out of the loop."""
        code, padding = self.code, padding_of(left)
        if padding is None or axis in padding[0].leaves or not isinstance(axis.extent, int):
            return left
        inside, read, fill = padding
        if fill.value.tobytes().strip(b"\0") or index.coefficient(read.offset, axis) != 1:
            return left
        row = Tensor(read.dtype, (index.symbol("%unknown"),))
        buffers = [code.values[read.tensor], _zeros(read.dtype, axis.extent)]
        buffers = [mlir.value("memref.cast", [buffer], buffer_type(row)) for buffer in buffers]
        offsets = [code.index(read.offset - axis), code.index(0)]
        test = payload.emit(code, inside)
        buffer, offset = (
            mlir.value("arith.select", [test, *pair], pair[0].type) for pair in (buffers, offsets)
        )
        code.values[row] = buffer
        return row[code.new_symbol(offset) + axis]

    def _prefetch(self, step: Dim) -> None:
        """Spreads the fetch of the next panel evenly over the tiles that use this one."""
        if self.turn is None or panel_width(self.contraction) != self.width:
            return
        (number, turns), right = self.turn, self.contraction.right.loads[0]
        steps = self.nest.depth // _UNROLL
        share = index.ceildiv(_UNROLL * self.width, turns)
        origin = [(axis, 0) for axis in self.reduction.axes]
        next_panel = Rewriter([*origin, (self.contraction.column, (self.panel + 1) * self.width)])
        start = next_panel.dim(right.offset) + (number * steps + step) * share
        line = self.code.target.cache_line // right.dtype.itemsize
        for offset in range(0, share if isinstance(share, int) else 1, line):
            payload.prefetch(self.code, self.code.values[right.tensor], start + offset, locality=2)

    def _finish(
        self, first_row: Dim, vectors: list[tile.Point], totals: list[list[Value]], is_compact: bool
    ) -> None:
        code, lanes = self.code, self.lanes
        if not is_compact or len(totals) == 1:
            for r, sums in enumerate(totals):
                tile.finish(code, self.nest, tile.grid([self._row(first_row + r)], vectors), sums)
            return
        spilt = Tensor(self.reduction.term.dtype, (len(totals), len(vectors), lanes.count))
        code.values[spilt] = code.stack_buffer(spilt)
        for r, v in np.ndindex(len(totals), len(vectors)):
            payload.store(code, spilt[r, v, lanes.lane], totals[r][v], lanes)
        with code.loop(len(totals)) as row:
            sums = [
                payload.emit(code, spilt[row.index, v, lanes.lane], lanes)
                for v in range(len(vectors))
            ]
            tile.finish(
                code, self.nest, tile.grid([self._row(first_row + row.index)], vectors), sums
            )


def _zeros(dtype: np.dtype, count: int) -> Value:
    name, zeros = f"zeros_{count}x{dtype}", buffer_type(Tensor(dtype, (count,)))
    module = enclosing_module()
    if name not in ir.SymbolTable(module):
        contents = ir.RankedTensorType.get([count], zeros.element_type)
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
            mlir.memref_global(
                name, zeros, ir.DenseElementsAttr.get(np.zeros(count, dtype), type=contents)
            )
    return mlir.value("memref.get_global", [], zeros, name=ir.FlatSymbolRefAttr.get(name))
