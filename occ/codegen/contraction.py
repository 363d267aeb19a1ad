"""Contractions: matrix products and convolutions, as tasks of register tiles."""

from collections.abc import Callable

from occ.codegen import blocking
from occ.codegen.code import Code
from occ.codegen.contraction_tile import ContractionTile
from occ.codegen.dot import Dot, dot_for
from occ.codegen.nest import Nest
from occ.codegen.tile import lane_strides
from occ.ir import index
from occ.ir.index import Binary, Dim, Expr
from occ.ir.patterns import Contraction, extents
from occ.ir.rewrite import Rewriter


def dot_of(code: Code, nest: Nest, found: Contraction) -> Dot | None:
    """The instruction for the innermost reduction loop, if the operands are laid out for one."""
    dot = dot_for(code.target, found.left, found.right)
    if dot is None or not nest.reduction or len(nest.reduction.axes) < 2:
        return None
    step, loads = nest.reduction.axes[-1], (*found.left.loads, *found.right.loads)
    is_grouped = step.extent == dot.group and all(
        index.coefficient(x.offset, step) == 1 for x in loads
    )
    is_interleaved = lane_strides(code, [found.right], found.column, code.lanes(dot.total)) == {
        dot.group
    }
    return dot if is_grouped and is_interleaved else None


def emit_contraction(code: Code, nest: Nest, found: Contraction) -> None:
    assert nest.reduction
    dtype, height, columns = nest.reduction.term.dtype, found.height, found.column.extent
    lanes = code.lanes(dtype)
    packed = _panel_width(found, lanes)
    width = packed or blocking.tile_width(code.target, dtype, height, columns)
    rows = blocking.tile_rows(code.target, width // lanes)
    tiles, panels = index.ceildiv(height, rows), index.ceildiv(columns, width)
    batch, dot = extents(found.batch), dot_of(code, nest, found)
    plan = blocking.Blocking(1, 1, streams=False)
    if not code.in_task:
        row_bytes, column_bytes = (
            nest.depth * x.loads[0].dtype.itemsize for x in (found.left, found.right)
        )
        plan = blocking.choose_blocking(
            code.target, index.product(batch), tiles, panels, rows * row_bytes, width * column_bytes
        )
    shape = (*batch, plan.blocks, plan.groups)
    points = index.ceildiv(height, plan.blocks) * index.ceildiv(panels, plan.groups) * width

    with code.tasks(index.product(shape), nest.work(code, points)) as task:
        *position, block, group = code.unflatten(task, shape)
        at_batch = Rewriter(zip(found.batch, position))
        first_tile, tile_count = _share(code, block, tiles, plan.blocks)
        first_panel, panel_count = _share(code, group, panels, plan.groups)
        with code.loop(panel_count) as panel, code.loop(tile_count) as turn:
            emitter = ContractionTile(
                code,
                nest.rewritten(at_batch),
                Contraction(
                    at_batch(found.left), at_batch(found.right), found.column, found.rows, ()
                ),
                dot,
                width,
                panel=code.let(first_panel + panel.index, panels),
                turn=(turn.index, index.ceildiv(tiles, plan.blocks)) if plan.streams else None,
            )
            number = code.let(first_tile + turn.index, tiles)
            _at_row_tile(code, number, height, rows, emitter.emit)


def _panel_width(found: Contraction, lanes: int) -> int | None:
    """The width of the right operand's panels, if `pack-operands` has made several."""
    atoms = (atom for load in found.right.loads for atom in index.all_atoms(load.offset))
    widths = {a.right for a in atoms if isinstance(a, Binary) and a.left is found.column}
    usable = range(lanes, (blocking.MAX_VECTORS + 1) * lanes, lanes)
    return next((width for width in usable if widths == {width}), None)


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
