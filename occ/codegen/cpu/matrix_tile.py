"""A contraction's tile in AMX's registers: up to 2 x 2 of sums, from two of each operand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product

import numpy as np

from occ.codegen.common import runtime_calls
from occ.codegen.common.code import Code, constant_buffer
from occ.codegen.cpu.contraction_tile import ContractionTile
from occ.codegen.cpu.dot import call_intrinsic
from occ.codegen.cpu.tile import at_strip
from occ.ir import index
from occ.ir.index import Dim
from occ.ir.mlir import Value
from occ.ir.patterns import extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load
from occ.ir.semantics import I8, U8
from occ.schedule.matrices import SIDE, WIDTH

_LEFT, _RIGHT = 4, 6  # the first register of each operand; the sums have those before
_ROW_BYTES = 4 * SIDE


@contextmanager
def configured(rows: int) -> Iterator[None]:
    """Gives this thread's registers their shapes, and afterwards frees them."""
    layout = np.zeros(64, U8)
    layout[0] = 1  # the palette
    layout[16:32].view(np.uint16)[:] = _ROW_BYTES
    layout[48:56] = [rows] * _RIGHT + [SIDE] * 2
    buffer = constant_buffer(f"matrix_shapes_{rows}", layout)
    call_intrinsic("llvm.x86.ldtilecfg", [runtime_calls.address_of(buffer)])
    yield
    call_intrinsic("llvm.x86.tilerelease", [])


class MatrixTile(ContractionTile):
    def emit(self, first_row: Dim, rows: int, is_rare: bool) -> None:
        if rows % (height := self.tiling.tile[0] // 2):
            super().emit(first_row, rows, is_rare)
            return
        code, found, dot = self.code, self.contraction, self.dot
        assert self.nest.reduction and dot and dot.matrix
        *outer, step, member = self.nest.reduction.axes
        left, right, start = found.left.loads[0], found.right.loads[0], self.panel * WIDTH
        sums = list(product(range(rows // height), range(2)))
        for row, column in sums:
            _instruction(code, "tilezero", [2 * row + column])
        with code.loops(shape := (*extents(outer), step.extent // SIDE)) as position:
            if self.stream:
                self.stream.fetch(code, position, shape, SIDE * dot.group)
            at = (*zip(outer, position), (step, position[-1] * SIDE), (member, 0))
            for row in range(rows // height):
                (line,) = self.rows(first_row + row * height)
                _move(code, "tileloadd64", _LEFT + row, left, found.rows[-1], (*at, *line))
            for column in range(2):
                _move(
                    code,
                    "tileloadd64",
                    _RIGHT + column,
                    right,
                    step,
                    (*at, (found.column, start + column * SIDE)),
                )
            for row, column in sums:
                _instruction(
                    code, dot.matrix.name, [2 * row + column, _LEFT + row, _RIGHT + column]
                )
        spilt, line_number = self.spill_area(rows), code.new_var(rows)
        for row, column in sums:
            place = spilt[line_number, column * SIDE]
            _move(
                code,
                "tilestored64",
                2 * row + column,
                place,
                line_number,
                [(line_number, row * height)],
            )
        at_strip(
            code,
            self.panel,
            found.column.extent,
            WIDTH,
            partial(self.finish_spilt, first_row, spilt),
        )


def _instruction(code: Code, name: str, registers: Sequence[int], *others: Value) -> None:
    call_intrinsic(f"llvm.x86.{name}", [*(code.constant(n, I8) for n in registers), *others])


def _move(
    code: Code, name: str, register: int, element: Load, along: Dim, at: Sequence[tuple[Dim, Dim]]
) -> None:
    """Loads or stores a register, whose rows lie a step of the loop `along` apart."""
    size, stride = element.dtype.itemsize, index.coefficient(element.offset, along)
    assert stride is not None
    start = code.index(Rewriter(at).dim(element.offset) * size)
    address = runtime_calls.address_of(code.values[element.tensor], start)
    _instruction(code, name, [register], address, runtime_calls.as_int64(code.index(stride * size)))
