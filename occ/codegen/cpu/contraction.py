"""Contractions: matrix products and convolutions, as tasks of register tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from occ.codegen.common.code import Code
from occ.codegen.cpu.contraction_tile import ContractionTile, Stream
from occ.codegen.cpu.dot import Dot, dot_for
from occ.codegen.cpu.tile import lane_strides
from occ.ir import index
from occ.ir.index import Binary, Dim, Expr
from occ.ir.patterns import Contraction, estimate, extents
from occ.ir.rewrite import Rewriter
from occ.schedule import blocking
from occ.schedule.nest import Nest

_LOAD_COST = 3  # of fetching the right operand, in rows' worth of arithmetic
_SLICE_BOUND = 1 << 20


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


@dataclass(frozen=True)
class _Tiling:
    rows: int
    width: int
    dot: Dot | None


def emit_contraction(code: Code, nest: Nest, found: Contraction) -> None:
    assert nest.reduction
    dtype, outermost = nest.reduction.term.dtype, nest.reduction.axes[0].extent
    lanes = code.lanes(dtype)
    packed = _panel_width(found, lanes)
    width = packed or blocking.tile_width(code.target, dtype, found.height, found.column.extent)
    rows = blocking.tile_rows(code.target, width // lanes)
    tiling = _Tiling(rows, width, dot_of(code, nest, found))
    length = _slice_length(code, nest, found, tiling)
    left_bytes = estimate(found.height * nest.depth) * found.left.loads[0].dtype.itemsize
    if length is None or left_bytes <= code.target.l2_bytes // 2:
        _emit_tasks(code, nest, found, tiling, length)
        return
    # Only a slice of the rows stays in the cache, so it meets every panel before the next does.
    with code.loop(index.ceildiv(outermost, length)) as part:
        _emit_tasks(code, *_sliced(code, nest, found, part.index, length), tiling, None)


def _slice_length(code: Code, nest: Nest, found: Contraction, tiling: _Tiling) -> int | None:
    assert nest.reduction
    depth, steps = nest.depth, nest.reduction.axes[0].extent
    if code.in_task or isinstance(depth, Expr) or depth <= blocking.MAX_UNSLICED_DEPTH:
        return None
    if nest.target.dtype != nest.reduction.term.dtype or estimate(found.height) <= tiling.rows:
        return None
    panel_bytes = depth * tiling.width * found.right.loads[0].dtype.itemsize
    length = blocking.slice_length(code.target, estimate(steps), panel_bytes)
    return None if length == steps else length


def _sliced(
    code: Code, nest: Nest, found: Contraction, number: Dim, length: int
) -> tuple[Nest, Contraction]:
    nest = nest.sliced(code, number, length)
    assert nest.reduction
    left, right = sorted(nest.reduction.term.args, key=lambda x: found.column in x.leaves)
    return nest, replace(found, left=left, right=right)


def _emit_tasks(
    code: Code, nest: Nest, found: Contraction, tiling: _Tiling, slice_length: int | None
) -> None:
    """With a `slice_length`, a task takes all its tiles through one slice of a panel at a time."""
    assert nest.reduction
    rows, width, height, batch = tiling.rows, tiling.width, found.height, extents(found.batch)
    tiles, panels = index.ceildiv(height, rows), index.ceildiv(found.column.extent, width)
    plan = blocking.Blocking(1, 1, streams=False)
    if not code.in_task:
        row_bytes, column_bytes = (
            _planned(nest.depth) * x.loads[0].dtype.itemsize for x in (found.left, found.right)
        )
        plan = blocking.choose_blocking(
            code.target, index.product(batch), tiles, panels, rows * row_bytes, width * column_bytes
        )
    order = -1 if plan.panels_first else 1
    shape = (*batch, *(plan.blocks, plan.groups)[::order])
    points = index.ceildiv(height, plan.blocks) * index.ceildiv(panels, plan.groups) * width
    points += _LOAD_COST * index.ceildiv(panels, plan.groups) * width
    outermost = (loops := nest.reduction.axes)[0]
    slices = index.ceildiv(outermost.extent, slice_length) if slice_length else 1

    with code.tasks(index.product(shape), nest.work(code, points)) as task:
        *position, major, minor = code.unflatten(task, shape)
        block, group = (major, minor)[::order]
        at_batch = Rewriter(zip(found.batch, position))
        nest = nest.rewritten(at_batch)
        found = replace(found, left=at_batch(found.left), right=at_batch(found.right), batch=())
        first_tile, tile_count = _share(code, block, tiles, plan.blocks)
        first_panel, panel_count = _share(code, group, panels, plan.groups)
        with code.loops([panel_count, slices]) as (step, part):
            panel = code.let(first_panel + step, panels)
            right = found.right.loads[0]
            start: dict[Dim, Dim] = dict.fromkeys(loops, 0)
            start[found.column] = (panel if slice_length else panel + 1) * width
            if slice_length:
                start[outermost] = (part + 1) * slice_length
                nest, found = _sliced(code, nest, found, part, slice_length)
            ahead = Rewriter(start.items()).dim(right.offset)
            with code.loop(tile_count) as turn:
                number = code.let(first_tile + turn.index, tiles)
                stream = Stream(ahead, turn.index, index.ceildiv(tiles, plan.blocks))
                if plan.panels_first and not slice_length:
                    stream = Stream(ahead, number, tiles)
                emitter = ContractionTile(
                    code,
                    nest,
                    found,
                    tiling.dot,
                    rows,
                    width,
                    panel,
                    stream if plan.streams else None,
                )
                _at_row_tile(code, number, height, rows, emitter.emit)


def _planned(depth: Dim) -> Dim:
    """Uneven slices are planned for as whole ones."""
    return index.bounds(depth)[1] if index.is_within(depth, _SLICE_BOUND) else depth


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
