"""Chooses a contraction's register tile and cache blocks from the target's description."""

from dataclasses import dataclass

import numpy as np

from occ.codegen.common.code import TASKS_WANTED, lanes_for
from occ.ir import index
from occ.ir.index import Dim, Expr
from occ.ir.patterns import estimate
from occ.targets import TargetArch

_MAX_ROWS = 8  # each may need a general register for its address
MAX_VECTORS = 8
_MIN_TILES_PER_PANEL = 16  # repays the fetch of a panel even if the rows then outgrow the cache
_BUSY_ACCUMULATORS = 8  # two FMA pipes, four cycles deep
# A deeper contraction may be summed in slices, whose partial totals lie in the result's buffer.
MAX_UNSLICED_DEPTH = 1024


def tile_rows(target: TargetArch, vectors: int) -> int:
    return max(min(target.tile_rows * target.tile_vectors // vectors, _MAX_ROWS), 1)


def tile_width(target: TargetArch, dtype: np.dtype, height: Dim, width: Dim) -> int:
    """The columns of the tile that computes a `height` x `width` result in the fewest cycles."""
    lanes = lanes_for(target, dtype)
    if isinstance(width, Expr) and estimate(height) >= target.tile_rows:
        return target.tile_vectors * lanes

    def cycles(vectors: int) -> tuple[float, int, int]:
        tiles = -(-estimate(height) // tile_rows(target, vectors))
        rows = estimate(height) / tiles
        # A step is bound by its FMAs, its loads or the latency of one accumulator.
        step = max(rows * vectors, 1.25 * (rows + vectors), _BUSY_ACCUMULATORS)
        panels = -(-estimate(width) // (vectors * lanes))
        return round(tiles * panels * step, 3), panels * vectors, abs(vectors - target.tile_vectors)

    return min(range(1, MAX_VECTORS + 1), key=cycles) * lanes


@dataclass(frozen=True)
class Blocking:
    """A task takes one block of the row tiles through one group of the column panels."""

    blocks: Dim
    groups: Dim
    streams: bool  # whether the panels are too many to stay in the cache
    panels_first: bool = False  # whether neighbouring tasks share a panel rather than a block


def choose_blocking(
    target: TargetArch, batch: Dim, tiles: Dim, panels: Dim, tile_bytes: Dim, panel_bytes: Dim
) -> Blocking:
    """`tile_bytes` and `panel_bytes` are what one tile reads of the left and the right operand."""
    budget = target.l2_bytes // 4
    wanted = -(-TASKS_WANTED // 2 // (batch if isinstance(batch, int) else 1))
    if estimate(panels * panel_bytes) <= min(budget, estimate(tiles * tile_bytes) // 2):
        # The right operand stays in the cache, so the left one and the result pass through once.
        per_block = max(target.l1_bytes // 2 // estimate(tile_bytes), 1)
        blocks = index.maximum(index.ceildiv(tiles, per_block), index.minimum(tiles, wanted))
        groups = index.minimum(panels, -(-wanted // estimate(blocks)))
        return Blocking(blocks, groups, streams=False)
    per_block = max(budget // estimate(tile_bytes), _MIN_TILES_PER_PANEL)
    blocks = index.ceildiv(tiles, per_block)
    shares = index.maximum(blocks, index.minimum(tiles, -(-wanted // 2 // estimate(panels))))
    # If the rows are cut up only to make more tasks, no two threads need fetch the same panel.
    return Blocking(shares, panels, streams=True, panels_first=blocks == 1)


def slice_length(target: TargetArch, steps: int, panel_bytes: int) -> int:
    """How many steps of the outermost reduction loop to sum at a time.

    The cache has to hold the slice of a panel in use, the next one, and a block of rows.
    """
    fewest = -(-panel_bytes // (target.l2_bytes // 4))
    even = (count for count in range(fewest, 2 * fewest) if steps % count == 0)
    return -(-steps // next(even, fewest))
