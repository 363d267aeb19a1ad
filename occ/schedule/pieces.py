"""Cuts the rows of a map into pieces that need no mask or gather, whatever the sizes.

A concatenation has a piece for each part. A padding that copies has an interior and two edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from occ.ir import index
from occ.ir.index import Atom, Binary, Dim, Var
from occ.ir.rewrite import Rewriter, replacing
from occ.ir.scalar import Scalar, const
from occ.ir.semantics import BOOL
from occ.schedule.nest import Nest, boundaries
from occ.schedule.site import Site

_TYPICAL_SIZE = 1 << 20  # of a symbol: far larger than any margin


@dataclass(frozen=True)
class Piece:
    start: Dim
    end: Dim
    value: Scalar
    is_edge: bool = False  # whose elements lie anywhere, and are best taken one by one


def pieces_of(site: Site, nest: Nest) -> list[Piece]:
    """Empty if the rows are best left whole."""
    inner, lanes = nest.axes[-1], site.lanes(nest.target.dtype)
    if boundaries(nest.value, inner):
        return parts_of(nest.value, inner)
    if site.is_dense([nest.value], inner, lanes):
        return []
    interior = _Interior(inner).of(nest.value)
    if not interior or not site.is_dense([interior.value], inner, lanes):
        return []
    edges = (0, interior.start), (interior.end, inner.extent)
    return [interior, *(Piece(*ends, nest.value, is_edge=True) for ends in edges)]


def parts_of(value: Scalar, axis: Var) -> list[Piece]:
    """Empty if there are too many: symbolic boundaries of several operands fall in any order."""
    most = 2 * len(boundaries(value, axis))
    found = list(islice(_cut(Piece(0, axis.extent, value), axis), most + 1))
    return found if len(found) <= most else []


def _clamped(x: Dim, low: Dim, high: Dim) -> Dim:
    return index.minimum(index.maximum(x, low), high)


def _cut(piece: Piece, axis: Var) -> Iterator[Piece]:
    if piece.start == piece.end:
        return
    if not (tests := boundaries(piece.value, axis)):
        yield piece
        return
    test, (end, holds_before) = tests.popitem()  # the outermost, which halves a concatenation
    end = _clamped(end, piece.start, piece.end)
    for ends, holds in ((piece.start, end), holds_before), ((end, piece.end), not holds_before):
        yield from _cut(Piece(*ends, replacing(piece.value, test, const(holds, BOOL))), axis)


class _NoInterior(Exception):
    pass


class _Interior:
    """The steps around a row's middle for which every minimum and quotient goes the same way."""

    def __init__(self, axis: Var) -> None:
        self._axis, self._end = axis, axis.extent
        self._start: Dim = 0

    def of(self, value: Scalar) -> Piece | None:
        try:
            value = Rewriter(on_load=lambda x: x.tensor[list(map(self._linear, x.indices))])(value)
            start = _clamped(self._start, 0, self._axis.extent)
            end = _clamped(self._end, start, self._axis.extent)
            is_long = self._typical(4 * (end - start) - self._axis.extent) > 0
        except _NoInterior:
            return None
        return Piece(start, end, value) if is_long else None

    def _typical(self, x: Dim) -> int:
        x = Rewriter([(self._axis, self._axis.extent // 2)]).dim(x)
        if not index.is_size(x):
            raise _NoInterior
        found = Rewriter((leaf, _TYPICAL_SIZE) for leaf in index.leaves(x)).dim(x)
        assert isinstance(found, int)
        return found

    def _linear(self, x: Dim) -> Dim:
        return index.total(
            [index.product([factor, *map(self._atom, atoms)]) for atoms, factor in index.terms(x)]
        )

    def _atom(self, x: Atom) -> Dim:
        if not isinstance(x, Binary) or self._axis not in x.leaves:
            return x
        left, right = self._linear(x.left), self._linear(x.right)
        if x.op == "floordiv":
            quotient = self._typical(x)
            self._require(left - quotient * right)
            self._require((quotient + 1) * right - 1 - left)
            return quotient
        low, high = sorted((left, right), key=self._typical)
        self._require(high - low)
        return low if x.op == "min" else high

    def _require(self, x: Dim) -> None:
        """Narrows the interior to where `x` is not negative."""
        slope = index.coefficient(x, self._axis)
        if not isinstance(slope, int) or not slope:
            raise _NoInterior
        rest = x - slope * self._axis
        if not index.is_size(rest):
            raise _NoInterior
        if slope > 0:
            self._start = index.maximum(self._start, index.ceildiv(-rest, slope))
        else:
            self._end = index.minimum(self._end, rest // -slope + 1)
