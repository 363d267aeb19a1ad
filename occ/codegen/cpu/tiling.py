"""A contraction's schedule, as the emitters read it."""

from dataclasses import dataclass

from occ.targets.dots import Dot


@dataclass(frozen=True)
class Tiling:
    """A step of a fused kernel has no slices or blocks of its own."""

    tile: tuple[int, int]
    dot: Dot | None  # if there is one, it does the innermost reduction loop
    in_matrices: bool  # whether AMX stands in for it, where there are enough rows
    unroll: int
    tail_loop: bool
    tail_vectors: int
    panel: int = 0
    unrolled_loops: int = 0
    run: int = 1
    slice: int = 0
    slices_outside: bool = False
    block_tiles: int = 0
    min_blocks: int = 1
    groups: int = 1
    prefetch: bool = False
    lookahead: int = 0
    panels_first: bool = False
    decode_panels: bool = False
