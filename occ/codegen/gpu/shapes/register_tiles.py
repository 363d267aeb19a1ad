"""A product's tile with FMAs: each thread keeps a few rows and columns of it in registers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from occ.codegen.common import payload
from occ.codegen.gpu.shapes.staging import Tile
from occ.codegen.gpu.shapes.together import emit_together, store_together
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index
from occ.ir.index import Dim
from occ.ir.mlir import Value
from occ.ir.scalar import Tensor
from occ.schedule.gpu.tilings import Tiling

_RUN = 4  # elements in one load from workgroup memory


@dataclass(frozen=True)
class Totals:
    """Neighbours in a row of the tile, which one thread holds. `column` is a multiple of them."""

    row: Dim
    column: Dim
    values: Sequence[Value]


def _spread(owner: Dim, owners: int, count: int) -> list[Dim]:
    """A thread's runs lie apart, so that neighbouring threads read neighbouring runs."""
    run = min(count, _RUN)
    return [(k // run * owners + owner) * run + k % run for k in range(count)]


class RegisterTile:
    def __init__(self, code: Workgroup, tiling: Tiling, dtype: np.dtype) -> None:
        self._code, self._tiling, self._dtype = code, tiling, dtype
        self._slice, *owner = code.unflatten(code.thread, (tiling.slices, *tiling.owners))
        self.rows, self.columns = map(_spread, owner, tiling.owners, tiling.share)

    def zeros(self) -> list[Value]:
        return [self._code.constant(0, self._dtype)] * (len(self.rows) * len(self.columns))

    def multiply(self, sums: Sequence[Value], left: Tile, right: Tile) -> list[Value]:
        code, depth = self._code, self._tiling.depth // self._tiling.slices
        with code.unrolled(depth, sums, "k") as loop:
            k = self._slice * depth + loop.index
            down = emit_together(code, [left(row, k) for row in self.rows])
            across = emit_together(code, [right(column, k) for column in self.columns])
            pairs = ((a, b) for a in down for b in across)
            loop.values = [
                payload.multiply_add(code, self._dtype, a, b, total)
                for (a, b), total in zip(pairs, loop.values)
            ]
        return loop.values

    def own_totals(self, sums: Sequence[Value]) -> list[Totals]:
        width, run = len(self.columns), min(len(self.columns), _RUN)
        return [
            Totals(self.rows[k // width], self.columns[k % width], sums[k : k + run])
            for k in range(0, len(sums), run)
        ]

    def totals(self, sums: Sequence[Value]) -> list[Totals]:
        code, tiling = self._code, self._tiling
        if tiling.slices == 1:
            return self.own_totals(sums)
        buffer = totals_buffer(code, tiling, self._dtype)
        for run in self.own_totals(sums):
            start = (self._slice * tiling.rows + run.row) * tiling.columns + run.column
            store_together(code, [buffer[start + k] for k in range(len(run.values))], run.values)
        return collected(code, tiling, buffer)


def totals_buffer(code: Workgroup, tiling: Tiling, dtype: np.dtype) -> Tensor:
    return code.shared(dtype, tiling.slices * tiling.rows * tiling.columns, "totals")


def collected(code: Workgroup, tiling: Tiling, buffer: Tensor) -> list[Totals]:
    """Adds up the slices in the buffer, and shares the tile out among all the threads."""
    code.barrier()
    size, found = tiling.rows * tiling.columns, []
    run = min(_RUN, size // code.threads)
    for first in range(0, size, code.threads * run):
        start = first + code.thread * run
        slices = range(0, tiling.slices * size, size)
        sums = [
            sum((buffer[x + start + k] for x in slices[1:]), buffer[start + k]) for k in range(run)
        ]
        row, column = index.unflatten(start, (tiling.rows, tiling.columns))
        found.append(Totals(row, column, emit_together(code, sums)))
    return found
