"""Maps: one vector of the result at a time, along its innermost axis."""

from occ.codegen import tile
from occ.codegen.code import TASK_WORK, Code
from occ.codegen.nest import Nest
from occ.codegen.payload import Lanes
from occ.ir import index
from occ.ir.index import Dim, Expr
from occ.ir.patterns import cost, estimate, extents

_UNROLLED_COST = 48  # cheap payloads are unrolled up to about this many instructions


def emit_map(code: Code, nest: Nest) -> None:
    if not nest.axes:
        tile.store_point(code, nest, tile.Point((), None))
        return
    *outer, inner = nest.axes
    lanes = Lanes(code.lanes(nest.target.dtype))
    if not isinstance(inner.extent, Expr) and 2 * inner.extent <= lanes.count:
        _emit_short_rows(code, nest, inner.extent)
        return
    unroll = min(max(_UNROLLED_COST // (cost(nest.value) + 2 * len(nest.value.loads) + 1), 1), 4)

    def emit_span(row: tile.Bindings, start: Dim, size: Dim) -> None:
        def emit_vectors(offset: Dim, width: Dim) -> None:
            if isinstance(width, Expr) and unroll > 1:
                tile.for_strips(code, width, lanes.count, lambda at, n: store(offset + at, n, 1))
            else:
                store(offset, width, unroll)

        def store(offset: Dim, width: Dim, count: int) -> None:
            vectors = tile.vectors_along(inner, start + offset, width, count, lanes)
            for point in tile.grid([row], vectors):
                tile.store_point(code, nest, point)

        tile.for_strips(code, size, unroll * lanes.count, emit_vectors)

    # Long rows are cut into spans, so that there are tasks even when there is a single row.
    span = max(TASK_WORK // estimate(nest.work(code, 4 * lanes.count)), 1) * 4 * lanes.count
    is_long = not code.in_task and (not outer or estimate(inner.extent) > 2 * span)
    shape = (*extents(outer), index.ceildiv(inner.extent, span) if is_long else 1)
    with code.tasks(
        index.product(shape), nest.work(code, span if is_long else inner.extent)
    ) as task:
        *position, part = code.unflatten(task, shape)
        row = tuple(zip(outer, position))
        if not is_long:
            emit_span(row, 0, inner.extent)
        elif isinstance(inner.extent, Expr):
            size = code.index(index.minimum(span, inner.extent - part * span))
            emit_span(row, part * span, code.new_symbol(size))
        else:
            tile.at_strip(code, part, inner.extent, span, lambda at, n: emit_span(row, at, n))


def _emit_short_rows(code: Code, nest: Nest, length: int) -> None:
    """A masked vector that is mostly empty is slower than its elements one by one."""
    *outer, inner = nest.axes
    shape = extents(outer[:-1])
    work = nest.work(code, index.product(extents(nest.axes[-2:]))) * code.lanes(nest.target.dtype)
    with code.tasks(index.product(shape), work) as task:
        position = code.unflatten(task, shape)
        with code.loops(extents(outer[-1:])) as last:
            for step in range(length):
                bindings = (*zip(outer, (*position, *last)), (inner, step))
                tile.store_point(code, nest, tile.Point(bindings, None))
