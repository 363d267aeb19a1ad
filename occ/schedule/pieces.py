"""Cuts the rows of a map into pieces that need no mask or gather, whatever the sizes.

A concatenation has a piece for each part. A padding that copies has an interior and two edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from occ.ir import index
from occ.ir.index import Atom, Binary, Dim, Var
from occ.ir.patterns import conjuncts
from occ.ir.rewrite import Rewriter, replacing, with_every_size
from occ.ir.scalar import Scalar, as_index, const, is_op, less, walk, when
from occ.ir.semantics import BOOL, I64
from occ.schedule.site import Site

_TYPICAL_SIZE = 1 << 20  # of a symbol: far larger than any margin


@dataclass(frozen=True)
class Piece:
    start: Dim
    end: Dim
    value: Scalar
    is_edge: bool = False  # whose elements lie anywhere, and are best taken one by one


def pieces_of(site: Site, value: Scalar, axis: Var) -> list[Piece]:
    """Empty if the rows are best left whole."""
    lanes = site.lanes(value.dtype)
    if boundaries(value, axis):
        return [
            replace(x, is_edge=_is_margin(x, axis) and not site.is_dense([x.value], axis, lanes))
            for x in parts_of(value, axis)
        ]
    if site.is_dense([value], axis, lanes):
        return []
    interior = _Interior(axis).of(value)
    if not interior or not site.is_dense([interior.value], axis, lanes):
        return []
    edges = (0, interior.start), (interior.end, axis.extent)
    return [interior, *(Piece(*ends, value, is_edge=True) for ends in edges)]


def _is_margin(piece: Piece, axis: Var) -> bool:
    return with_every_size(axis.extent - 8 * (piece.end - piece.start), _TYPICAL_SIZE) > 0


def joined_rows(value: Scalar, outer: Var, inner: Var, place: Dim) -> Scalar | None:
    """The payload along one loop in place of two, if it pads `outer` around contiguous data."""
    size, inside = inner.extent, value
    at_place = Rewriter([(outer, place // size), (inner, place % size)])
    for test, (end, holds_before) in boundaries(value, outer).items():
        new = less(place, end * size) if holds_before else less(end * size - 1, place)
        inside = replacing(inside, test, new)
    if inside is not value:
        inside = whole = at_place(inside)
    elif (found := _Interior(outer).of(value)) and found.value is not value:
        is_inside = less(found.start * size - 1, place) & less(place, found.end * size)
        whole = when(is_inside, inside := at_place(found.value), at_place(value))
    else:
        return None
    strides = {index.coefficient(i, place) for x in walk(inside) for i in x.indices}
    return whole if strides <= {0, 1} else None


def parts_of(value: Scalar, axis: Var) -> list[Piece]:
    """Empty if there are too many: symbolic boundaries of several operands fall in any order."""
    most = 2 * len(boundaries(value, axis))
    found = list(islice(_cut(Piece(0, axis.extent, value), axis), most + 1))
    return found if len(found) <= most else []


def boundaries(value: Scalar, axis: Var) -> dict[Scalar, tuple[Dim, bool]]:
    """The tests that change once along the loop: where, and whether they hold before that."""
    found = {}
    for choice in (x for x in walk(value) if is_op(x, "when")):
        for test in conjuncts(choice.args[0]):
            if is_op(test, "lt", "le") and test.args[0].dtype == I64:
                # The test holds where this is negative.
                excess = as_index(test.args[0]) - as_index(test.args[1]) - is_op(test, "le")
                if index.is_size(end := axis - excess):
                    found[test] = end, True
                elif index.is_size(end := excess + axis + 1):
                    found[test] = end, False
    return found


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
        return with_every_size(x, _TYPICAL_SIZE)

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
