"""Brings a product's operands into workgroup memory, a step ahead of the threads that read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from occ.codegen.common.sums import Bindings, reduce_over
from occ.codegen.gpu.building import convert
from occ.codegen.gpu.shapes.together import at, emit_together, run_at, store_together
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value, ir
from occ.ir.scalar import Load, Scalar, Tensor, less, select
from occ.ir.semantics import F32
from occ.schedule.gpu.products import LONGEST_PLAIN_SUM, size_of
from occ.schedule.gpu.tilings import PADDING, Tiling
from occ.schedule.nest import Reduction

Tile = Callable[[Dim, Dim], Load]  # the element of a row or column, at a place in the step's depth
Multiply = Callable[[Sequence[Value], Tile, Tile], list[Value]]

_SECTOR = 8  # elements that neighbouring threads fetch from one line of an operand
_SHORT_LINE = 16  # elements of 16 bits, which half a warp stores


@dataclass(frozen=True)
class Window:
    """A part of some loops, which count as one: from `first`, and perhaps past their end."""

    axes: Sequence[Var]
    first: Dim = 0


class Source(Protocol):
    def fetch(self, step: Dim) -> list[Value]: ...
    def put(self, values: Sequence[Value], step: Dim) -> None: ...
    def tile(self, step: Dim) -> Tile: ...


@dataclass(frozen=True)
class Resident:
    """An operand that is whole in workgroup memory, with a line of `pitch` for each row."""

    buffer: Tensor
    pitch: int
    depth: int

    def fetch(self, step: Dim) -> list[Value]:
        return []

    def put(self, values: Sequence[Value], step: Dim) -> None:
        pass

    def tile(self, step: Dim) -> Tile:
        return lambda outer, k: self.buffer[outer * self.pitch + step * self.depth + k]


class Staged:
    """An operand of which each step brings `size` rows or columns.

    Those past the end repeat the last, and their results are never stored. Places past the end of
    the sum hold zeros. For FMAs the outer loop is innermost in the buffer, and for matrix
    instructions the depth is.
    """

    def __init__(
        self,
        code: Workgroup,
        tiling: Tiling,
        element: Scalar,
        outer: Window,
        size: int,
        depth: Window,
        along: str,
        run: int,
    ) -> None:
        self._code, self._tiling, self._element, self._depth = code, tiling, element, depth
        self._size, self._run, self._is_along_depth = size, run, along == "depth"
        self._outer_run, self._depth_run = (1, run) if along == "depth" else (run, 1)
        elements = tiling.operand_bytes(size, element.dtype.itemsize) // element.dtype.itemsize
        # The gpu dialect loads a whole matrix only from a buffer of floats.
        self._is_opaque = bool(tiling.matrix and not tiling.matrix.result)
        self._as_float = ir.F16Type.get() if self._is_opaque and element.dtype != F32 else None
        self._buffer = code.shared(element.dtype, elements, "tile", self._as_float)
        self._half = elements // 2
        self._count = size * tiling.depth // run
        numbers = range(0, self._count, code.threads)
        self._places = [self._place(along, code.thread % self._count + k) for k in numbers]
        runs = size_of(outer.axes) // self._outer_run
        self._outer = [
            run_at(code, outer.axes, code.clamped(number, runs), self._outer_run)
            for number in ((outer.first + place) // self._outer_run for place, _ in self._places)
        ]

    def _place(self, along: str, number: Dim) -> tuple[Dim, Dim]:
        """Where in the tile a run starts."""
        if along == "outer" and self._tiling.matrix:  # or the stores would all meet one bank
            outer, k = index.unflatten(number, (self._size // self._run, self._tiling.depth))
            return outer * self._run, k
        if along == "outer":
            k, outer = index.unflatten(number, (self._tiling.depth, self._size // self._run))
            return outer * self._run, k
        runs = self._tiling.depth // self._run
        near = runs if self._tiling.matrix else min(runs, max(_SECTOR // self._run, 1))
        far, outer, k = index.unflatten(number, (runs // near, self._size, near))
        return outer, (far * near + k) * self._run

    def fetch(self, step: Dim) -> list[Value]:
        code, depth, elements = self._code, self._depth, list[Scalar]()
        runs = size_of(depth.axes) // self._depth_run
        for (_, k), outer in zip(self._places, self._outer):
            number = (depth.first + step * self._tiling.depth + k) // self._depth_run
            inner = run_at(code, depth.axes, code.clamped(number, runs), self._depth_run)
            for x in _grid(self._element, outer, inner):
                elements.append(select(less(number, runs), x, 0))
        return emit_together(code, elements)

    def put(self, values: Sequence[Value], step: Dim) -> None:
        tile = self.tile(step)
        targets = [
            tile(outer + i, k + j)
            for outer, k in self._places
            for i in range(self._outer_run)
            for j in range(self._depth_run)
        ]
        if self._as_float:
            values = [convert("arith.bitcast", x, self._as_float) for x in values]
        code = self._code
        code.if_less(code.thread, self._count, lambda: store_together(code, targets, values))

    def tile(self, step: Dim) -> Tile:
        start, tiling = self._code.let(step % 2, 2) * self._half, self._tiling
        if matrix := tiling.matrix:
            pitch = tiling.depth + matrix.padding
            return lambda outer, k: self._buffer[start + self._line(outer, pitch) * pitch + k]
        pitch = self._size + PADDING * self._is_along_depth
        return lambda outer, k: self._buffer[start + k * pitch + outer]

    def _line(self, outer: Dim, pitch: int) -> Dim:
        """Two runs of short lines are stored at once. Odd ones swap pairs, to meet other banks."""
        if pitch > _SHORT_LINE or self._outer_run < 4 or self._is_opaque:
            return outer
        return outer // 2 * 2 + (outer + outer // self._outer_run) % 2


def _grid(x: Scalar, outer: Sequence[Bindings], inner: Sequence[Bindings]) -> list[Scalar]:
    return [at(x, a, b) for a in outer for b in inner]


def sum_steps(
    code: Workgroup,
    tiling: Tiling,
    multiply: Multiply,
    operands: tuple[Source, Source],
    depth: Dim,
    sums: Sequence[Value],
    compensating: Reduction | None = None,
) -> list[Value]:
    """While a step is multiplied, the next is on its way from global memory.

    Before its tiles are filled again, the threads must have met at another barrier.
    """
    steps = index.ceildiv(depth, tiling.depth)

    def begin() -> None:
        for operand in operands:
            operand.put(operand.fetch(0), 0)

    def take(step: Dim, sums: list[Value]) -> list[Value]:
        fetched = [] if steps == 1 else [x.fetch(code.clamped(step + 1, steps)) for x in operands]
        code.barrier()  # after the loads, or a compiler would put them off until they are needed
        sums = multiply(sums, operands[0].tile(step), operands[1].tile(step))
        for operand, values in zip(operands, fetched):
            operand.put(values, step + 1)
        return sums

    code.if_less(0, depth, begin)
    if compensating:
        block = LONGEST_PLAIN_SUM // 2
        return reduce_over(code, compensating, steps, sums, take, tiling.depth, block)
    with code.loop(steps, sums, "step") as loop:
        loop.values = take(loop.index, loop.values)
    return loop.values
