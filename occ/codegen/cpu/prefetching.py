"""Fetches a contraction's operands ahead of the tiles that use them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.ir import index
from occ.ir.index import Dim
from occ.ir.patterns import Contraction, extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Tensor
from occ.schedule.nest import Nest


@dataclass(frozen=True)
class Stream:
    """A packed operand, whose panels come from memory one after another."""

    tensor: Tensor
    here: Dim  # the offset of the panel in use
    ahead: Dim  # and that of what is to be fetched
    width: int
    each: int  # codes in an element
    turn: Dim = 0  # the position of this tile among those that use the present panel
    turns: Dim = 1

    @staticmethod
    def of(load: Load, nest: Nest, width: int, here: Dim, ahead: Dim) -> "Stream | None":
        """None unless the reduction reads a panel in order."""
        assert nest.reduction
        outermost, *others = nest.reduction.axes
        if (stride := index.coefficient(load.offset, outermost)) is None:
            return None
        counts = (n for n in (1, 2, 4, 8) if stride * n == width * index.product(extents(others)))
        return next((Stream(load.tensor, here, ahead, width, n) for n in counts), None)

    def alone(self, lookahead: int) -> "Stream | None":
        """For a tile that has the panel to itself, and so no arithmetic to hide a whole fetch."""
        ahead = self.here + lookahead // self.tensor.dtype.itemsize
        return replace(self, ahead=ahead, turn=0, turns=1) if lookahead else None

    def fetch(self, code: Code, position: Sequence[Dim], shape: Sequence[Dim], terms: int) -> None:
        """An even share of the fetch, for one iteration of so many terms of the sum."""
        share = index.ceildiv(terms * self.width, self.each * self.turns)
        start = self.ahead + index.flatten([self.turn, *position], [self.turns, *shape]) * share
        line = code.target.cache_line // self.tensor.dtype.itemsize
        for offset in range(0, share if isinstance(share, int) else 1, line):
            payload.prefetch(code, code.values[self.tensor], start + offset, locality=2)


def fetch_scales(code: Code, loads: Iterable[Load], width: int, lookahead: int) -> None:
    """`loads` read the first column of a panel. Each is a stream of its own beside the codes."""
    for load in loads:
        size = load.dtype.itemsize
        for offset in range(lookahead, lookahead + width * size, code.target.cache_line):
            payload.prefetch(
                code, code.values[load.tensor], load.offset + offset // size, locality=2
            )


def fetch_rows(code: Code, nest: Nest, found: Contraction, first_row: Dim, skip: Dim) -> None:
    """Fetches the left operand `skip` elements past a row's start, if its rows lie in one piece."""
    assert nest.reduction
    rows, left = found.rows, found.left.loads[0]
    if (
        len(rows) == 1
        and not left.children
        and index.coefficient(left.offset, rows[0]) == nest.depth
    ):
        origin = [(axis, 0) for axis in nest.reduction.axes]
        start = Rewriter([*origin, (rows[0], first_row)]).dim(left.offset)
        payload.prefetch(code, code.values[left.tensor], start + skip, 3)


def fetch_tail(
    code: Code,
    nest: Nest,
    found: Contraction,
    rows: Sequence[Sequence[tuple[Dim, Dim]]],
    start: Dim,
    width: int,
) -> None:
    """A column of tiles strides through the result too widely for the hardware to follow."""
    for load in (nest.target, *nest.value.loads) if found.rows else ():
        is_strided = load.leaves.issuperset((found.rows[-1], found.column))
        if is_strided and not load.children and load.tensor in code.values:
            line = code.target.cache_line // load.dtype.itemsize
            for row in rows:
                # The last element too, as the caller's buffers need not be aligned.
                for column in (*range(0, width - 1, line), width - 1):
                    offset = Rewriter([*row, (found.column, start + column)]).dim(load.offset)
                    payload.prefetch(code, code.values[load.tensor], offset, locality=3)
