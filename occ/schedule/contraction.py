"""Chooses a contraction's register tile, instruction, slices and cache blocks."""

from collections.abc import Sequence

import numpy as np

from occ.ir import index
from occ.ir.index import Binary, Dim, Expr
from occ.ir.patterns import Contraction, cost, estimate, extents, has_branch
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import IndexValue, Load, Scalar, walk
from occ.ir.semantics import F32
from occ.schedule import matrices, tuning
from occ.schedule.choices import NATURAL, POSITIVE, Choices
from occ.schedule.dots import longest_run, narrow_source, usable_dots
from occ.schedule.nest import Nest, Reduction
from occ.schedule.site import Site
from occ.targets import TargetArch
from occ.targets.dots import Dot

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


def block_tile(target: TargetArch) -> tuple[int, int]:
    return target.block_rows, tuning.BLOCK_TILE_VECTORS * target.lanes(F32)


def main_load(factor: Scalar) -> Load:
    """The operand's codes, if it has scales too."""
    return max(factor.loads, key=lambda load: estimate(load.tensor.size))


def decoded_part(found: Contraction, dot: Dot | None) -> Scalar:
    """What the instruction takes of the right factor."""
    source = narrow_source(found.right) if dot else None
    return found.right if source is None else source


def is_padded(site: Site, nest: Nest, found: Contraction, width: int) -> bool:
    """Whether the last panel can be read whole, although the columns may end inside it."""
    assert nest.reduction
    if nest.whole_panel and nest.whole_panel % width == 0:
        return True
    anywhere = site.new_var(index.ceildiv(found.column.extent, width)) * width + site.new_var(width)
    loads = list(found.right.loads)
    if blocks := nest.reduction.blocks:
        loads += [
            x for x in blocks.term.loads if x is not blocks.total and found.column in x.leaves
        ]
    at = Rewriter([(found.column, anywhere)])
    return all(all(map(index.is_within, at.dims(x.indices), x.tensor.shape)) for x in loads)


def choose_contraction(choices: Choices, site: Site, nest: Nest, found: Contraction) -> None:
    reduction, target = nest.reduction, site.target
    assert reduction
    lanes = site.lanes(reduction.term.dtype)
    dots = {dot.name: dot for dot in usable_dots(site, reduction, found)}
    may_use_matrices = not site.in_task and is_padded(site, nest, found, matrices.WIDTH)
    heights = {
        dot.matrix.name: height
        for dot in dots.values()
        if dot.matrix
        and may_use_matrices
        and (height := matrices.usable_rows(target, dot, found, reduction))
    }
    names = [*heights, *dots, FMA]
    name = choices.take("instruction", names[0], names, f" on {target.name}")
    dot = next((dot for dot in dots.values() if name in dot.names), None)
    if name in heights:
        _check_panel(choices, found)
        rows, width = choices.take_each(
            "tile", (2 * heights[name], matrices.WIDTH), [[2 * heights[name]], [matrices.WIDTH]]
        )
    else:
        rows, width = _choose_tile(choices, target, reduction, found, dot)
    _choose_unrolling(choices, target, reduction, found, dot, rows * width // lanes)

    is_sliced = False
    if not site.in_task:
        length, terms = (
            (0, nest.depth)
            if name in heights
            else _choose_slices(choices, target, nest, found, (rows, width))
        )
        decoding = cost(decoded_part(found, dot))
        can_decode = isinstance(nest.depth, int) and is_padded(site, nest, found, width)
        _choose_blocks(choices, target, found, (rows, width), terms, decoding * can_decode)
        is_sliced = length > 0

    # A loop over the rows is less code, and costs little after a deep sum or with a long tail.
    is_deep = estimate(nest.depth) >= tuning.DEEP_SUM
    is_long = cost(nest.value) > (0 if is_deep else tuning.MAX_INLINE_TAIL_COST)
    choices.take_flag("tail_loop", is_sliced or is_long or has_branch(nest.value))
    counts = [n for n in (4, 3, 2, 1) if width % (n * lanes) == 0]
    choices.take("tail_vectors", nest.widest(site, found.column, lanes, counts), counts)


def _check_panel(choices: Choices, found: Contraction) -> int | None:
    if "panel" in choices.given and (packed := panel_widths(found)):
        return choices.take("panel", packed[0], packed, ", as the operand is packed already")
    choices.drop("panel")
    return None


def _choose_tile(
    choices: Choices, target: TargetArch, reduction: Reduction, found: Contraction, dot: Dot | None
) -> tuple[int, int]:
    lanes = target.lanes(reduction.term.dtype)
    width = tile_width(target, found.left.dtype, found.height, found.column.extent)
    is_narrow = reduction.blocks or reduction.is_paired
    if is_narrow:
        width = block_tile(target)[1]
    panel = _check_panel(choices, found)
    if panel and panel % lanes == 0 and panel <= tuning.MAX_TILE_VECTORS * lanes:
        width = panel
    elif (packed := panel_widths(found)) and packed[0] % lanes == 0 and not is_narrow:
        width = max(n for n in range(lanes, width + 1, lanes) if packed[0] % n == 0)
    if reduction.is_paired:
        width = min([width, *panel_widths(found)])
    rows, together = (
        block_tile(target)[0] if is_narrow else tile_rows(target, width // lanes),
        dot.rows if dot else 1,
    )
    tile = choices.take_tile(
        target, lanes, (max(rows // together, 1) * together, width), target.vector_registers
    )
    if reduction.is_paired and (packed := panel_widths(found)) and packed[0] % tile[1]:
        raise choices.refusal("tile", f"its columns must divide the panel's {packed[0]}")
    return tile


def _choose_unrolling(
    choices: Choices,
    target: TargetArch,
    reduction: Reduction,
    found: Contraction,
    dot: Dot | None,
    accumulators: int,
) -> None:
    loops = reduction.inner_axes[:-1] if dot else reduction.inner_axes
    # A loop that picks a code out of a byte is unrolled, so that each shift is by a constant.
    shifts = (x.leaves for x in walk(found.right) if isinstance(x, IndexValue))
    picking = frozenset().union(*shifts)
    counts = [n for n in range(len(loops)) if index.is_within(_steps(loops, n), _UNROLLS.stop)]
    count = max((n for n in counts if n and loops[-n] in picking), default=0)
    if dot and reduction.is_paired:  # so that no run of steps straddles two pairs
        count = choices.take("unrolled_loops", min(len(loops) - 1, 1), [])
    elif picking:
        count = choices.take("unrolled_loops", count, counts)

    # LLVM regroups plain integer additions across steps, and then runs out of registers.
    steps = _unroll(target, accumulators) if dot or reduction.term.dtype.kind == "f" else 1
    steps //= dot.rows if dot and steps > 1 else 1
    if dot and dot.widening:
        longest = longest_run(dot, found, reduction.is_paired)
        steps = max(steps, choices.take("run", longest, range(1, longest + 1)))
        steps = tuning.MAX_UNROLL if reduction.is_paired else steps
    else:
        choices.drop("run")
    if dot and reduction.blocks:
        steps = tuning.UNROLLED_BLOCK // dot.group
    depth, inner = loops[-1 - count].extent, estimate(_steps(loops, count))
    # Many steps of dot products in a row make LLVM spill.
    most = steps if dot else max(tuning.MAX_UNROLLED_DEPTH, steps)
    is_shallow = isinstance(depth, int) and depth * inner <= most
    if dot and not dot.widening and depth % steps != 0 and not reduction.blocks:
        steps = 1
    choices.take("unroll", estimate(depth) if is_shallow else max(steps // inner, 1), _UNROLLS)


def _steps(loops: Sequence[index.Var], count: int) -> Dim:
    """Those of the last `count` loops together."""
    return index.product(extents(loops[len(loops) - count :]))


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
    if (
        isinstance(depth, Expr)
        or nest.reduction.blocks
        or nest.target.dtype != nest.reduction.term.dtype
    ):
        return 0, depth
    length = 0
    if depth > tuning.MAX_UNSLICED_DEPTH and estimate(found.height) > tile[0]:
        # The cache has to hold the slice of a panel in use, the next one, and a block of rows.
        panel_bytes = depth * tile[1] * _element_bytes(choices, found.right)
        fewest = -(-panel_bytes // (target.l2_bytes // 4))
        even = (count for count in range(fewest, 2 * fewest) if steps % count == 0)
        length = -(-steps // next(even, fewest)) % steps
    if not (length := choices.take("slice", length, range(steps))):
        choices.drop("slices_outside")
        return 0, depth
    if nest.reduction.is_paired and len(nest.reduction.axes) < 3:
        raise choices.refusal("slice", "it would part a pair of steps")
    if length == 1 and len(_summing_loops(choices, nest.reduction)) == 1:
        raise choices.refusal("slice", "a slice of the only loop needs two steps or more")
    # If only a slice of the rows stays in the cache, it meets every panel before the next does.
    left_bytes = estimate(found.height * depth) * main_load(found.left).dtype.itemsize
    is_outside = choices.take_flag("slices_outside", left_bytes > target.l2_bytes // 2)
    return length, depth // steps * length if is_outside else depth


def _element_bytes(choices: Choices, factor: Scalar) -> int:
    """What an element takes in the cache, once it has been decoded."""
    return (factor if choices["instruction"] == FMA else main_load(factor)).dtype.itemsize


def _summing_loops(choices: Choices, reduction: Reduction) -> tuple[index.Var, ...]:
    return reduction.axes if choices["instruction"] == FMA else reduction.axes[:-1]


def _choose_blocks(
    choices: Choices,
    target: TargetArch,
    found: Contraction,
    tile: tuple[int, int],
    depth: Dim,
    decoding: int,
) -> None:
    """A task takes one block of the row tiles through one group of the column panels.

    `decoding` is the cost of a vector of the right operand, if a panel can be decoded in advance.
    """
    tiles, panels = map(index.ceildiv, (found.height, found.column.extent), tile)
    tile_bytes, panel_bytes = (
        count * depth * _element_bytes(choices, x)
        for count, x in zip(tile, (found.left, found.right))
    )
    batch, budget = index.product(extents(found.batch)), target.l2_bytes // 4
    wanted = -(-target.costs.tasks_wanted // 2 // (batch if isinstance(batch, int) else 1))
    # If the right operand stays in the cache, the left one and the result pass through once.
    streams = estimate(panels * panel_bytes) > min(budget, estimate(tiles * tile_bytes) // 2)
    least = tuning.MIN_TILES_PER_PANEL
    if decoding:
        repays = decoding > (
            target.costs.free_decoding if streams else tuning.MAX_REPEATED_DECODING
        )
        is_shared = estimate(tiles) >= tuning.MIN_DECODED_TILES
        if choices.take_flag("decode_panels", repays and is_shared):
            streams, least = True, tuning.MIN_TILES_PER_DECODING
    else:
        choices.drop("decode_panels")
    if streams:
        per_block = max(budget // estimate(tile_bytes), least)
        fewest, groups = -(-wanted // 2 // estimate(panels)), 0
    else:
        per_block, fewest = max(target.l1_bytes // 2 // estimate(tile_bytes), 1), wanted
        groups = -(-wanted // estimate(row_blocks(tiles, per_block, fewest)))
    per_block = choices.take("block_tiles", per_block, POSITIVE)
    choices.take("min_blocks", fewest, POSITIVE)
    choices.take("groups", groups, NATURAL)
    if choices.take_flag("prefetch", streams) and index.bounds(tiles)[0] <= 1:
        choices.take("lookahead", target.costs.lookahead, NATURAL)
    else:
        choices.drop("lookahead")
    # If the rows are cut up only to make more tasks, no two threads need fetch the same panel.
    choices.take_flag("panels_first", streams and index.ceildiv(tiles, per_block) == 1)


def row_blocks(tiles: Dim, block_tiles: int, min_blocks: int) -> Dim:
    return index.maximum(index.ceildiv(tiles, block_tiles), index.minimum(tiles, min_blocks))
