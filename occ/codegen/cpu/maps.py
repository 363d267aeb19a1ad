"""Maps: one vector of the result at a time, along its innermost axis."""

from itertools import pairwise

from occ.codegen.common.code import TASK_WORK, Code
from occ.codegen.common.payload import Lanes
from occ.codegen.cpu import tile
from occ.codegen.cpu.transposing import emit_transposing_map, find_crossing
from occ.ir import index
from occ.ir.index import Dim, Expr
from occ.ir.patterns import conjuncts, estimate, extents, has_branch
from occ.ir.scalar import as_index, is_op, walk
from occ.ir.semantics import I64
from occ.schedule.nest import Nest, normalised

_MAX_PARTS = 16


def emit_map(code: Code, nest: Nest) -> None:
    if not nest.axes:
        tile.store_point(code, nest, tile.Point((), None))
        return
    *outer, inner = nest.axes
    lanes = Lanes(code.lanes(nest.target.dtype))
    if len(ends := _part_ends(nest, lanes.count // 2)) > 2:
        for start, end in pairwise(ends):
            step = code.new_var(end - start)
            with code.scope():
                emit_map(code, normalised(code, nest.respanned([inner], [step], [start + step])))
        return
    if not isinstance(inner.extent, Expr) and 2 * inner.extent <= lanes.count:
        _emit_short_rows(code, nest, inner.extent)
        return
    if crossing := find_crossing(code, nest):
        emit_transposing_map(code, nest, crossing)
        return
    factors = [n for n in (4, 2) if n * lanes.count <= estimate(inner.extent)]
    wide = lanes if has_branch(nest.value) else tile.widened(code, nest, inner, lanes, factors)

    def emit_span(row: tile.Bindings, start: Dim, size: Dim) -> None:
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


def _part_ends(nest: Nest, shortest: int) -> list[int]:
    """Where a row changes its source, as in a concatenation: a loop for each part needs no mask."""
    inner = nest.axes[-1]
    if isinstance(inner.extent, Expr):
        return []
    tests = [test for x in walk(nest.value) if is_op(x, "when") for test in conjuncts(x.args[0])]
    ends = {0, inner.extent}
    for test in tests:
        if is_op(test, "lt", "le") and test.leaves == {inner} and test.args[0].dtype == I64:
            # The test holds where this is negative.
            excess = as_index(test.args[0]) - as_index(test.args[1]) - is_op(test, "le")
            if isinstance(end := inner - excess, int) or isinstance(end := excess + inner + 1, int):
                ends.add(min(max(end, 0), inner.extent))
    ordered = sorted(ends)
    is_worthwhile = all(end - start >= shortest for start, end in pairwise(ordered))
    return ordered if is_worthwhile and len(ordered) <= _MAX_PARTS else []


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
