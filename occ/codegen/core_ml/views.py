"""Spells a load's subscripts as slices, transposes and reshapes."""

import math
from collections.abc import Sequence
from typing import cast

from occ.codegen.core_ml.values import Ineligible, Value, reshaped, sliced, transposed
from occ.ir import index
from occ.ir.index import Dim, Var
from occ.ir.patterns import extents, varying
from occ.ir.scalar import Load

_IRREGULAR = "it gathers or rearranges elements irregularly"


def sizes_of(axes: Sequence[Dim]) -> list[int]:
    return cast(list[int], list(extents(axes)))


def linear(x: Dim) -> tuple[int, dict[Var, int]] | None:
    """The constant and each loop's factor, if that is all there is, and none is negative."""
    terms = dict(index.terms(x))
    start = terms.pop((), 0)
    if all(len(atoms) == 1 and isinstance(atoms[0], Var) and f > 0 for atoms, f in terms.items()):
        return start, {cast(Var, atoms[0]): factor for atoms, factor in terms.items()}
    return None


def view(source: Value, load: Load, axes: Sequence[Dim]) -> Value:
    """The load's elements along those loops, with a size of 1 for each that it does not vary on."""
    found = _by_subscript(source, load) or _by_offset(source, load)
    if not found or not set(varying(found[1])) <= set(axes):
        raise Ineligible(_IRREGULAR)
    return arranged(*found, axes)


def arranged(x: Value, own: Sequence[Dim], axes: Sequence[Dim]) -> Value:
    """`x`, whose axes are the loops `own`, with its axes as in `axes`."""
    used = varying(own)
    shape = [size if axis in used else 1 for axis, size in zip(axes, sizes_of(axes))]
    if len(own) == len(axes):
        spare = (k for k, axis in enumerate(own) if axis not in used)
        return transposed(x, [own.index(axis) if axis in used else next(spare) for axis in axes])
    if (order := [used.index(axis) for axis in varying(axes) if axis in used]) != sorted(order):
        x = transposed(reshaped(x, sizes_of(used)), order)
    return reshaped(x, shape)


def _by_subscript(source: Value, load: Load) -> tuple[Value, list[Dim]] | None:
    ranges, own = [], list[Dim]()
    for subscript, size in zip(load.indices or (0,), source.shape):
        if not (found := linear(subscript)) or len(found[1]) > 1 or set(found[1]) & set(own):
            return None
        axis, step = next(iter(found[1].items()), (0, 1))
        ranges.append(range(found[0], found[0] + step * sizes_of([axis])[0], step))
        own.append(axis)
        if ranges[-1][0] < 0 or ranges[-1][-1] >= size:
            return None
    return sliced(source, ranges), own


def _by_offset(source: Value, load: Load) -> tuple[Value, list[Dim]] | None:
    """Where the loops, in some order, walk through the whole tensor."""
    if not (found := linear(load.offset)) or found[0]:
        return None
    own = sorted(found[1], key=lambda axis: -found[1][axis])
    sizes = sizes_of(own)
    is_dense = [found[1][x] for x in own] == [math.prod(sizes[k + 1 :]) for k in range(len(own))]
    is_whole = math.prod(sizes) == math.prod(source.shape)
    return (reshaped(source, sizes), list(own)) if is_dense and is_whole else None
