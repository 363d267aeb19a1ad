"""Chooses a contraction's register tile, instruction, slices and cache blocks."""

import numpy as np

from occ.ir import index
from occ.ir.index import Binary, Dim, Expr
from occ.ir.patterns import Contraction, cost, estimate, extents, has_branch
from occ.schedule import tuning
from occ.schedule.choices import NATURAL, POSITIVE, Choices
from occ.schedule.dots import usable_dot
from occ.schedule.nest import Nest, Reduction
from occ.schedule.site import Site
from occ.targets import TargetArch

FMA = "fma"  # the instruction of a contraction that uses no dot product
_UNROLLS = range(1, 17)


def tile_rows(target: TargetArch, vectors: int) -> int:
    rows = target.tile_rows * target.tile_vectors // vectors
    return max(min(rows, target.costs.row_pointers), 1)


def tile_width(target: TargetArch, dtype: np.dtype, height: Dim, width: Dim) -> int:
    """The columns of the tile that computes a `height` x `width` result in the fewest cycles."""
    lanes, costs = target.lanes(dtype), target.costs
    if isinstance(width, Expr) and estimate(height) >= target.tile_rows:
        return target.tile_vectors * lanes

    def cycles(vectors: int) -> tuple[float, int, int]:
        tiles = -(-estimate(height) // tile_rows(target, vectors))
        rows = estimate(height) / tiles
        # A step is bound by its FMAs, its loads or the latency of one accumulator.
        step = max(rows * vectors, costs.load * (rows + vectors), costs.fmas_in_flight)
        panels = -(-estimate(width) // (vectors * lanes))
        return round(tiles * panels * step, 3), panels * vectors, abs(vectors - target.tile_vectors)

    return min(range(1, tuning.MAX_TILE_VECTORS + 1), key=cycles) * lanes


def panel_widths(found: Contraction) -> list[int]:
    """The numbers by which the right operand's subscripts divide the column."""
    atoms = (atom for load in found.right.loads for atom in index.all_atoms(load.offset))
    divisions = (a for a in atoms if isinstance(a, Binary) and a.op == "floordiv")
    return [a.right for a in divisions if a.left is found.column and isinstance(a.right, int)]


def choose_contraction(choices: Choices, site: Site, nest: Nest, found: Contraction) -> None:
    reduction, target = nest.reduction, site.target
    assert reduction
    lanes = site.lanes(reduction.term.dtype)
    rows, width = _choose_tile(choices, target, found, lanes)
    dot = usable_dot(site, reduction, found)
    names = [dot.name, FMA] if dot else [FMA]
    if choices.take("instruction", names[0], names, f" on {target.name}") == FMA:
        dot = None

    # LLVM regroups plain integer additions across steps, and then runs out of registers.
    is_plain = not dot.accumulates if dot else reduction.term.dtype.kind != "f"
    unroll = 1 if is_plain else _unroll(target, rows * width // lanes)
    depth = reduction.axes[-2 if dot else -1].extent
    is_shallow = isinstance(depth, int) and depth <= tuning.MAX_UNROLLED_DEPTH
    choices.take("unroll", estimate(depth) if is_shallow else unroll, _UNROLLS)

    is_sliced = False
    if not site.in_task:
        length, terms = _choose_slices(choices, target, nest, found, (rows, width))
        _choose_blocks(choices, target, found, (rows, width), terms)
        is_sliced = length > 0

    # A loop over the rows is less code, and costs little after a deep sum or with a long tail.
    is_deep = estimate(nest.depth) >= tuning.DEEP_SUM
    is_long = cost(nest.value) > (0 if is_deep else tuning.MAX_INLINE_TAIL_COST)
    choices.take_flag("tail_loop", is_sliced or is_long or has_branch(nest.value))
    counts = [n for n in (4, 3, 2, 1) if width % (n * lanes) == 0]
    choices.take("tail_vectors", nest.widest(site, found.column, lanes, counts), counts)


def _choose_tile(
    choices: Choices, target: TargetArch, found: Contraction, lanes: int
) -> tuple[int, int]:
    width = tile_width(target, found.left.dtype, found.height, found.column.extent)
    if "panel" in choices.given and (packed := panel_widths(found)):
        panel = choices.take("panel", packed[0], packed, ", as the operand is packed already")
        if panel % lanes == 0 and panel <= tuning.MAX_TILE_VECTORS * lanes:
            width = panel
    choices.drop("panel")
    best = tile_rows(target, width // lanes), width
    return choices.take_tile(target, lanes, best, target.vector_registers)


def _unroll(target: TargetArch, accumulators: int) -> int:
    if target.multiplies_by_lane:
        return tuning.MAX_UNROLL
    return min(max(tuning.FMAS_PER_ITERATION // accumulators, 1), tuning.MAX_UNROLL)


def _choose_slices(
    choices: Choices, target: TargetArch, nest: Nest, found: Contraction, tile: tuple[int, int]
) -> tuple[int, Dim]:
    """The steps in a slice, or 0, and the terms that a task sums for each element.

    Between slices the totals lie in the result's buffer, which must therefore have their type.
    """
    assert nest.reduction
    depth, steps = nest.depth, estimate(nest.reduction.axes[0].extent)
    if isinstance(depth, Expr) or nest.target.dtype != nest.reduction.term.dtype:
        return 0, depth
    length = 0
    if depth > tuning.MAX_UNSLICED_DEPTH and estimate(found.height) > tile[0]:
        # The cache has to hold the slice of a panel in use, the next one, and a block of rows.
        panel_bytes = depth * tile[1] * found.right.loads[0].dtype.itemsize
        fewest = -(-panel_bytes // (target.l2_bytes // 4))
        even = (count for count in range(fewest, 2 * fewest) if steps % count == 0)
        length = -(-steps // next(even, fewest)) % steps
    if not (length := choices.take("slice", length, range(steps))):
        choices.drop("slices_outside")
        return 0, depth
    if length == 1 and len(_summing_loops(choices, nest.reduction)) == 1:
        raise choices.refusal("slice", "a slice of the only loop needs two steps or more")
    # If only a slice of the rows stays in the cache, it meets every panel before the next does.
    left_bytes = estimate(found.height * depth) * found.left.loads[0].dtype.itemsize
    is_outside = choices.take_flag("slices_outside", left_bytes > target.l2_bytes // 2)
    return length, depth // steps * length if is_outside else depth


def _summing_loops(choices: Choices, reduction: Reduction) -> tuple[index.Var, ...]:
    return reduction.axes if choices["instruction"] == FMA else reduction.axes[:-1]


def _choose_blocks(
    choices: Choices, target: TargetArch, found: Contraction, tile: tuple[int, int], depth: Dim
) -> None:
    """A task takes one block of the row tiles through one group of the column panels."""
    tiles, panels = map(index.ceildiv, (found.height, found.column.extent), tile)
    tile_bytes, panel_bytes = (
        count * depth * x.loads[0].dtype.itemsize
        for count, x in zip(tile, (found.left, found.right))
    )
    batch, budget = index.product(extents(found.batch)), target.l2_bytes // 4
    wanted = -(-target.costs.tasks_wanted // 2 // (batch if isinstance(batch, int) else 1))
    # If the right operand stays in the cache, the left one and the result pass through once.
    streams = estimate(panels * panel_bytes) > min(budget, estimate(tiles * tile_bytes) // 2)
    if streams:
        per_block = max(budget // estimate(tile_bytes), tuning.MIN_TILES_PER_PANEL)
        fewest, groups = -(-wanted // 2 // estimate(panels)), 0
    else:
        per_block, fewest = max(target.l1_bytes // 2 // estimate(tile_bytes), 1), wanted
        groups = -(-wanted // estimate(row_blocks(tiles, per_block, fewest)))
    per_block = choices.take("block_tiles", per_block, POSITIVE)
    choices.take("min_blocks", fewest, POSITIVE)
    choices.take("groups", groups, NATURAL)
    choices.take_flag("prefetch", streams)
    # If the rows are cut up only to make more tasks, no two threads need fetch the same panel.
    choices.take_flag("panels_first", streams and index.ceildiv(tiles, per_block) == 1)


def row_blocks(tiles: Dim, block_tiles: int, min_blocks: int) -> Dim:
    return index.maximum(index.ceildiv(tiles, block_tiles), index.minimum(tiles, min_blocks))
