"""How a workgroup shares out a tile of a product, and which way is quickest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from occ.targets.gpus import GPU, WIDEST_ACCESS
from occ.targets.matrices import Matrix

PADDING = 4  # elements after a line of a tile, so that transposing stores meet different banks
_THREAD_COUNTS = (128, 256)  # multiples of any device's subgroup

_TILES = ((128, 128), (128, 64), (64, 128), (64, 64), (64, 32), (32, 64), (32, 32), (16, 32))
_THREAD_SHARES = ((8, 8), (8, 4), (4, 4), (2, 4))
_SUBGROUP_SHARES = ((64, 64), (64, 32), (32, 32), (16, 32), (16, 16))

# The cost model counts in the time of one lane's FMA, of which a core does so many in a cycle.
_LANES_PER_CORE = 128
_MATRIX_GAIN = 8
_SHARED_WORD, _GLOBAL_WORD = 1, 12
_STEP = 32  # what each thread spends on a step's addresses, branch and barrier
_LATENCY = 600 * _LANES_PER_CORE  # of a step, which waits for global memory and a barrier
_REGISTERS_PER_CORE, _OTHER_REGISTERS = 65536, 48


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    depth: int  # of each step, whose operands pass through workgroup memory
    share: tuple[int, int]  # the rows and columns of one thread, or with `matrix` of one subgroup
    slices: int = 1  # sets of threads that each take a part of every step's depth
    matrix: Matrix | None = None

    @property
    def owners(self) -> tuple[int, int]:
        """How many shares the tile has, down and across."""
        return self.rows // self.share[0], self.columns // self.share[1]

    @property
    def passes_totals(self) -> bool:
        """Whether the totals go through workgroup memory, to the threads that store them."""
        return self.slices > 1 or bool(self.matrix and not self.matrix.result)

    def threads(self, gpu: GPU) -> int:
        return math.prod(self.owners) * (gpu.most_lanes if self.matrix else self.slices)

    def accumulators(self, gpu: GPU) -> int:
        return math.prod(self.share) // (gpu.most_lanes if self.matrix else 1)

    def operand_bytes(self, size: int, itemsize: int) -> int:
        """Two tiles: one is filled while the other is read."""
        if self.matrix:
            return 2 * size * (self.depth + self.matrix.padding) * self.matrix.itemsize
        return 2 * self.depth * (size + PADDING) * itemsize

    def workgroup_bytes(self, itemsize: int) -> int:
        totals = self.slices * self.rows * self.columns * itemsize * self.passes_totals
        return totals + sum(self.operand_bytes(n, itemsize) for n in (self.rows, self.columns))

    def fault(self, gpu: GPU, itemsize: int) -> str | None:
        """Why no kernel can be made of it."""
        units = self.matrix.shape if self.matrix else (1, 1, 1)
        sizes = (self.rows, self.columns, self.depth, *self.share, self.slices)
        if any(size & (size - 1) for size in sizes):
            return "its numbers must be powers of two"
        if self.share[0] > self.rows or self.share[1] > self.columns or self.slices > self.depth:
            return "the tile is smaller than its parts"
        if any(size % unit for size, unit in zip((*self.share, self.depth), units)):
            return f"the instruction takes {'x'.join(map(str, units))} at a time"
        if min(self.rows, self.columns, self.depth) * itemsize < WIDEST_ACCESS * 2:
            return "the tile is too small"
        if (threads := self.threads(gpu)) not in (*_THREAD_COUNTS, 512):
            return f"it takes {threads} threads, and a workgroup has 128, 256 or 512"
        if threads > self.rows * self.columns:
            return "it has more threads than totals"
        if (needed := self.workgroup_bytes(itemsize)) > gpu.workgroup_bytes:
            return f"it takes {needed} bytes of workgroup memory, of {gpu.workgroup_bytes}"
        if (sums := self.accumulators(gpu)) > 2 * gpu.accumulators:
            return f"a thread would keep {sums} sums, and can keep {2 * gpu.accumulators}"
        return None

    def cost(self, gpu: GPU, batch: int, rows: int, columns: int, depth: int) -> float:
        volume = self.rows * self.columns * self.depth
        reads = math.prod(self.owners) * sum(self.share) * self.depth * _SHARED_WORD
        fetched = (self.rows + self.columns) * self.depth * _GLOBAL_WORD
        work = (
            (volume / _MATRIX_GAIN + (reads + fetched) / 2)
            if self.matrix
            else volume + reads + fetched
        )
        work += self.threads(gpu) * _STEP
        workgroups = batch * -(-rows // self.rows) * -(-columns // self.columns)
        turns = -(-workgroups // gpu.cores)
        registers = self.threads(gpu) * (self.accumulators(gpu) + _OTHER_REGISTERS)
        waits = -(-turns // max(_REGISTERS_PER_CORE // registers, 1))
        steps = -(-depth // self.depth) + self.passes_totals
        return (steps + 1) * max(turns * work, waits * _LATENCY)


def tilings(gpu: GPU, matrix: Matrix | None, itemsize: int, accumulators: int) -> Iterator[Tiling]:
    """Those worth weighing, larger first."""
    shapes = (
        Tiling(*tile, depth, share, slices, matrix)
        for tile in _TILES
        for share in (_SUBGROUP_SHARES if matrix else _THREAD_SHARES)
        for slices in ((1,) if matrix else (1, 2, 4, 8))
        for depth in ((32, 16) if matrix else (8 * slices, 16 * slices, 4 * slices))
    )
    for tiling in shapes:
        is_lean = tiling.accumulators(gpu) <= accumulators and tiling.threads(gpu) in _THREAD_COUNTS
        if is_lean and not tiling.fault(gpu, itemsize):
            yield tiling
