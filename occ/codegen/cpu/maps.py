"""Maps: one vector of the result at a time, along its innermost axis."""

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
from occ.schedule.nest import Nest


def emit_map(code: Code, nest: Nest, *, vectors: int, span: int = 0) -> None:
    """A task takes `span` elements of a row, or whole rows if that is 0."""
    *outer, inner = nest.axes
    lanes = Lanes(code.lanes(nest.target.dtype))
    wide = Lanes(vectors * lanes.count)

    def emit_span(row: Bindings, start: Dim, size: Dim) -> None:
        def store(offset: Dim, width: Dim, unit: Lanes) -> None:
            vector = tile.Point((*row, (inner, start + offset + unit.lane)), unit.first(width))
            tile.store_point(code, nest, vector)

        def emit_strip(offset: Dim, width: Dim) -> None:
            if width == wide.count or wide == lanes:
                store(offset, width, wide)
            else:
                tile.for_strips(
                    code, width, lanes.count, lambda at, n: store(offset + at, n, lanes)
                )

        tile.for_strips(code, size, wide.count, emit_strip)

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
