"""Maps: one vector of the result at a time, along its innermost axis."""

from dataclasses import replace
from functools import partial

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings
from occ.codegen.cpu import tile
from occ.ir import index
from occ.ir.index import Dim, Expr
from occ.ir.patterns import estimate, extents
from occ.ir.rewrite import Rewriter
from occ.schedule import tuning
from occ.schedule.nest import Nest
from occ.schedule.pieces import pieces_of


def emit_map(code: Code, nest: Nest, *, vectors: int, span: int = 0, pieces: bool = False) -> None:
    """A task takes `span` elements of a row, or whole rows if that is 0."""
    *outer, inner = nest.axes
    runs = pieces_of(code, nest.value, inner) if pieces else []

    def emit_span(row: Bindings, start: Dim, size: Dim) -> None:
        if not runs:
            _emit_vectors(code, nest, row, start, size, vectors)
        for piece in runs:
            first, length = piece.start, piece.end - piece.start
            if span:
                first = code.opaque(index.maximum(first, start))
                length = index.maximum(index.minimum(piece.end, start + size) - first, 0)
            length = code.opaque(length) if isinstance(length, Expr) else length
            own = replace(nest, value=piece.value)
            if piece.is_edge or estimate(length) < tuning.MIN_MASKED_RUN:
                with code.loop(length) as step:
                    bindings = (*row, (inner, first + step.index))
                    tile.store_point(code, own, tile.Point(bindings, None))
            else:
                _emit_vectors(code, own, row, first, length, vectors)

    shape = (*extents(outer), index.ceildiv(inner.extent, span) if span else 1)
    with code.tasks(index.product(shape), nest.work(code, span or inner.extent)) as task:
        *position, part = code.unflatten(task, shape)
        row = tuple(zip(outer, position))
        if not span:
            emit_span(row, 0, inner.extent)
        elif isinstance(inner.extent, Expr):
            size = code.opaque(index.minimum(span, inner.extent - part * span))
            emit_span(row, part * span, size)
        else:
            tile.at_strip(code, part, inner.extent, span, lambda at, n: emit_span(row, at, n))


def _emit_vectors(
    code: Code, nest: Nest, row: Bindings, start: Dim, size: Dim, vectors: int
) -> None:
    lanes = Lanes(code.lanes(nest.target.dtype))
    wide = Lanes(vectors * lanes.count)

    def store(offset: Dim, width: Dim, unit: Lanes) -> None:
        vector = tile.Point((*row, (nest.axes[-1], start + offset + unit.lane)), unit.first(width))
        tile.store_point(code, nest, vector)

    def emit_strip(offset: Dim, width: Dim) -> None:
        if width == wide.count or wide == lanes:
            store(offset, width, wide)
        else:
            tile.for_strips(code, width, lanes.count, lambda at, n: store(offset + at, n, lanes))

    tile.for_strips(code, size, wide.count, emit_strip)


def emit_interleaving(code: Code, nest: Nest) -> None:
    """Computes a vector across the rows for each element of a short row, and zips them."""
    *outer, across, inner = nest.axes
    count, lanes = estimate(inner.extent), Lanes(code.lanes(nest.target.dtype))
    wide, shape = Lanes(count * lanes.count), extents(outer)

    def store(row: Bindings, start: Dim, size: Dim) -> None:
        places = (Rewriter((*row, (across, start + lanes.lane), (inner, k))) for k in range(count))
        parts = [payload.emit(code, at(nest.value), lanes.first(size)) for at in places]
        while half := len(parts) // 2:
            length = wide.count // len(parts)
            zipped = [k // 2 + k % 2 * length for k in range(2 * length)]
            parts = [payload.shuffle(a, zipped, b) for a, b in zip(parts[:half], parts[half:])]
        first = Rewriter((*row, (across, start), (inner, 0))).dim(nest.target.offset)
        payload.store(
            code, nest.target.tensor[first + wide.lane], parts[0], wide.first(size * count)
        )

    with code.tasks(index.product(shape), nest.work(code, across.extent * count)) as task:
        row = tuple(zip(outer, code.unflatten(task, shape)))
        tile.for_strips(code, across.extent, lanes.count, partial(store, row))


def emit_flat(code: Code, nest: Nest) -> None:
    """Takes as many short rows at a time as a vector has lanes, which fill whole vectors."""
    *outer, across, inner = nest.axes
    width, lanes = estimate(inner.extent), Lanes(code.lanes(nest.target.dtype))
    shape = (*extents(outer), index.ceildiv(across.extent, lanes.count))

    def store(row: Bindings, start: Dim, size: Dim) -> None:
        if size == lanes.count:
            for vector in range(width):
                place = vector * lanes.count + lanes.lane
                bindings = (*row, (across, start + place // width), (inner, place % width))
                tile.store_point(code, nest, tile.Point(bindings, lanes))
        else:
            with code.loops((size, width)) as (line, step):
                bindings = (*row, (across, start + line), (inner, step))
                tile.store_point(code, nest, tile.Point(bindings, None))

    with code.tasks(index.product(shape), nest.work(code, width * lanes.count)) as task:
        *position, strip = code.unflatten(task, shape)
        row = tuple(zip(outer, position))
        tile.at_strip(code, strip, across.extent, lanes.count, partial(store, row))


def emit_short_rows(code: Code, nest: Nest) -> None:
    """A masked vector that is mostly empty is slower than its elements one by one."""
    *outer, inner = nest.axes
    shape = extents(outer[:-1])
    work = nest.work(code, index.product(extents(nest.axes[-2:]))) * code.lanes(nest.target.dtype)
    with code.tasks(index.product(shape), work) as task:
        position = code.unflatten(task, shape)
        with code.loops(extents(outer[-1:])) as last:
            for step in range(estimate(inner.extent)):
                bindings = (*zip(outer, (*position, *last)), (inner, step))
                tile.store_point(code, nest, tile.Point(bindings, None))
