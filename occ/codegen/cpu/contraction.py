"""Contractions: matrix products and convolutions, as tasks of register tiles."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from occ.codegen.common.code import Code
from occ.codegen.cpu.contraction_tile import ContractionTile
from occ.codegen.cpu.decoding import decode_panel, scratch_for
from occ.codegen.cpu.matrix_tile import MatrixTile, configured
from occ.codegen.cpu.prefetching import Stream
from occ.codegen.cpu.tiling import Tiling
from occ.ir import index
from occ.ir.index import Dim, Expr
from occ.ir.patterns import Contraction, extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Tensor
from occ.schedule.contraction import main_load, row_blocks
from occ.schedule.dots import usable_dots
from occ.schedule.nest import Nest


def emit_contraction(code: Code, nest: Nest, *, instruction: str, **fields: Any) -> None:
    found = nest.contraction
    assert found and nest.reduction
    dots = usable_dots(code, nest.reduction, found)
    dot = next((dot for dot in dots if instruction in dot.names), None)
    tiling = Tiling(dot=dot, in_matrices=dot is not None and instruction != dot.name, **fields)
    scratch = [scratch_for(nest, found, tiling)] if tiling.decode_panels else []
    if not tiling.slices_outside:
        _emit_tasks(code, nest, found, tiling, tiling.slice, scratch)
        return
    with code.loop(
        index.ceildiv(nest.reduction.axes[0].extent, tiling.slice), name="slice"
    ) as part:
        _emit_tasks(code, *_sliced(code, nest, found, part.index, tiling.slice), tiling, 0, scratch)


def _sliced(
    code: Code, nest: Nest, found: Contraction, number: Dim, length: int
) -> tuple[Nest, Contraction]:
    nest = nest.sliced(code, number, length)
    assert nest.reduction
    left, right = nest.reduction.term.args
    if found.column not in right.leaves:
        left, right = right, left
    return nest, replace(found, left=left, right=right)


def _emit_tasks(
    code: Code,
    nest: Nest,
    found: Contraction,
    tiling: Tiling,
    slice_length: int,
    scratch: list[Tensor],
) -> None:
    """With a `slice_length`, a task takes all its tiles through one slice of a panel at a time."""
    assert nest.reduction
    (rows, width), height = tiling.tile, found.height
    tiles, panels = index.ceildiv(height, rows), index.ceildiv(found.column.extent, width)
    blocks = row_blocks(tiles, tiling.block_tiles, tiling.min_blocks) if tiling.block_tiles else 1
    groups = panels if tiling.groups == 0 else index.minimum(panels, tiling.groups)
    groups = 1 if code.in_task else groups
    order = -1 if tiling.panels_first else 1
    shape = (*extents(found.batch), *(blocks, groups)[::order])
    columns = index.ceildiv(panels, groups) * width
    points = (index.ceildiv(height, blocks) + code.target.costs.panel_fetch) * columns
    emitter, at_tile = (
        (MatrixTile, _at_matrix_tile) if tiling.in_matrices else (ContractionTile, _at_row_tile)
    )
    outermost = nest.reduction.axes[0]
    slices = index.ceildiv(outermost.extent, slice_length) if slice_length else 1

    with (
        code.tasks(index.product(shape), nest.work(code, points), scratch) as task,
        configured(rows // 2) if tiling.in_matrices else nullcontext(),
    ):
        *position, major, minor = code.unflatten(task, shape)
        block, group = (major, minor)[::order]
        at_batch = Rewriter(zip(found.batch, position))
        nest = nest.rewritten(at_batch)
        found = replace(found, left=at_batch(found.left), right=at_batch(found.right), batch=())
        first_tile, tile_count = _share(code, block, tiles, blocks)
        first_panel, panel_count = _share(code, group, panels, groups)
        with code.loop(panel_count, name="panel") as step, code.loop(slices, name="slice") as piece:
            panel, part = code.let(first_panel + step.index, panels), piece.index
            stream = (
                _stream(nest, found, width, panel, part, slice_length) if tiling.prefetch else None
            )
            if slice_length:
                nest, found = _sliced(code, nest, found, part, slice_length)
            alone = emitter(
                code, nest, found, tiling, panel, stream and stream.alone(tiling.lookahead)
            )

            def emit_tiles() -> None:
                operands = (
                    decode_panel(code, nest, found, tiling, panel, *scratch)
                    if scratch
                    else (nest, found)
                )
                with code.loop(tile_count, name="tile") as turn:
                    number = code.let(first_tile + turn.index, tiles)
                    place, turns = turn.index, index.ceildiv(tiles, blocks)
                    if tiling.panels_first and not slice_length:
                        place, turns = number, tiles
                    shared = stream and replace(stream, turn=place, turns=turns)
                    tile = emitter(
                        code, *operands, tiling, panel, alone.stream if turns == 1 else shared
                    )
                    at_tile(code, number, height, rows, tile.emit)

            if isinstance(height, Expr) and (scratch or alone.stream) and not tiling.in_matrices:
                code.if_less(
                    height, rows, lambda: _at_rest(code, 0, height, rows, alone.emit), emit_tiles
                )
            else:
                emit_tiles()


def _stream(
    nest: Nest, found: Contraction, width: int, panel: Dim, part: Dim, length: int
) -> Stream | None:
    """After a panel comes the next one, or its own next slice if they have that `length`."""
    assert nest.reduction
    right, loops = main_load(found.right), nest.reduction.axes

    def offset(panel: Dim, part: Dim) -> Dim:
        start = [
            *((loop, 0) for loop in loops),
            (loops[0], part * length),
            (found.column, panel * width),
        ]
        return Rewriter(dict[Dim, Dim](start).items()).dim(right.offset)

    following = offset(panel, part + 1) if length else offset(panel + 1, 0)
    return Stream.of(right, nest, width, offset(panel, part), following)


def _share(code: Code, part: Dim, total: Dim, parts: Dim) -> tuple[Dim, Dim]:
    """Where one of `parts` nearly equal shares of `total` starts, and its size."""
    if parts == 1 or parts == total:
        return part, total if parts == 1 else 1
    start, end = (part * total // parts, (part + 1) * total // parts)
    size = end - start
    return start, code.opaque(size) if isinstance(size, Expr) else size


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

    start = number * rows
    code.if_less(
        number,
        height // rows,
        lambda: emit(start, rows, False),
        lambda: _at_rest(code, start, height - start, rows, emit),
    )


def _at_matrix_tile(
    code: Code, number: Dim, height: Dim, rows: int, emit: Callable[[Dim, int, bool], None]
) -> None:
    """A last tile may have one register of rows, and then fewer than that."""
    half, rest = rows // 2, height % rows

    def emit_last() -> None:
        code.if_less(half - 1, rest, lambda: emit(height - rest, half, True))
        _at_rest(code, height - rest % half, rest % half, half, emit)

    if rest == 0:
        emit(number * rows, rows, False)
    else:
        code.if_less(number, height // rows, lambda: emit(number * rows, rows, False), emit_last)


def _at_rest(
    code: Code, start: Dim, rest: Dim, rows: int, emit: Callable[[Dim, int, bool], None]
) -> None:
    """Takes fewer rows than a tile has, in tiles that halve."""
    unit = index.common_factor(rest, rows)
    for size in (count * unit for count in (16, 8, 4, 2, 1) if count * unit < rows):
        left_over = rest % (2 * size)
        first = start + rest - left_over
        code.if_less(size - 1, left_over, lambda: emit(first, size, True))  # noqa: B023
