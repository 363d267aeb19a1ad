"""Maps that read across memory: a square of elements at a time, transposed in registers.

The part of the payload that is contiguous along another loop is computed along that loop. Its
vectors are transposed, and the rest of the payload goes along the result as usual.
"""

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.cpu import tile
from occ.ir import index
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value
from occ.ir.patterns import extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Tensor
from occ.schedule.maps import find_crossing
from occ.schedule.nest import Nest
from occ.schedule.tuning import SQUARES_IN_A_RUN


def emit_transposing_map(
    code: Code, nest: Nest, *, across: int, prefetch_reads: bool, prefetch_writes: bool
) -> None:
    crossing = find_crossing(code, nest, [nest.axes[across]])
    assert crossing
    (part, down), inner = crossing, nest.axes[-1]
    outer = [axis for axis in nest.axes[:-1] if axis is not down]
    lanes = Lanes(code.lanes(nest.target.dtype))
    side = lanes.count
    # An item is a run of squares, since it may cost a few divisions to find.
    runs = index.ceildiv(inner.extent, SQUARES_IN_A_RUN * side)
    shape = (*extents(outer), index.ceildiv(down.extent, side), runs)
    work = nest.work(code, 3 * side * index.minimum(inner.extent, SQUARES_IN_A_RUN * side))
    with code.tasks(index.product(shape), work) as task:
        *position, row_strip, run = code.unflatten(task, shape)
        fixed = tuple(zip(outer, position))
        square = Tensor(part.dtype, (side, side))
        code.values[square] = code.stack_buffer(square)

        def fill(row: Dim, height: Dim, column: Dim, width: Dim) -> None:
            with code.loop(width) as step:
                at = Rewriter((*fixed, (down, row + lanes.lane), (inner, column + step.index)))
                for load in part.loads if prefetch_reads else ():
                    if down in load.leaves:
                        _prefetch(code, load, at, lanes, inner)
                vector = payload.emit(code, at(part), lanes.first(height))
                payload.store(code, square[step.index, lanes.lane], vector, lanes)

        def drain(row: Dim, height: Dim, column: Dim, width: Dim) -> None:
            with code.loop(height) as step:
                bindings = (*fixed, (down, row + step.index), (inner, column + lanes.lane))
                point = tile.Point(bindings, lanes.first(width))
                vector = payload.emit(code, square[step.index, lanes.lane], lanes)
                payload.give(code, Rewriter(bindings)(part), point.lanes, vector)
                if prefetch_writes:
                    _prefetch(code, nest.target, Rewriter(bindings), lanes, inner)
                tile.store_point(code, nest, point)

        def emit_square(*place: Dim) -> None:
            with code.scope():
                fill(*place)
            with code.scope():
                lines = [square[line, lanes.lane] for line in range(side)]
                vectors = _transposed([payload.emit(code, line, lanes) for line in lines])
                for line, vector in zip(lines, vectors):
                    payload.store(code, line, vector, lanes)
            drain(*place)

        def span(strip: Dim, axis: Var) -> tuple[Dim, Dim]:
            size = index.minimum(side, axis.extent - strip * side)
            return strip * side, side if size == side else code.let(size, side + 1)

        strips = index.ceildiv(inner.extent, side)
        with code.loop(index.minimum(SQUARES_IN_A_RUN, strips - run * SQUARES_IN_A_RUN)) as step:
            strip = code.let(run * SQUARES_IN_A_RUN + step.index, strips)
            (row, height), (column, width) = span(row_strip, down), span(strip, inner)
            code.if_less(
                index.minimum(height, width),
                side,
                lambda: emit_square(row, height, column, width),
                lambda: emit_square(row, side, column, side),
            )


def _prefetch(code: Code, load: Load, at: Rewriter, lanes: Lanes, inner: Var) -> None:
    """Fetches the same line of a later square: there are too many streams for the hardware."""
    stride = index.coefficient(load.offset, inner)
    if stride not in (None, 0) and not load.children:
        offset = Rewriter([(lanes.lane, 0)]).dim(at.dim(load.offset))
        payload.prefetch(code, code.values[load.tensor], offset + 2 * lanes.count * stride, 3)


def _transposed(vectors: list[Value]) -> list[Value]:
    """Swaps the off-diagonal blocks of ever smaller squares."""
    count = block = len(vectors)
    while block := block // 2:
        low = [lane + count - block if lane & block else lane for lane in range(count)]
        high = [lane + block for lane in low]
        for first in (row for row in range(count) if not row & block):
            a, b = vectors[first], vectors[first + block]
            vectors[first], vectors[first + block] = (payload.shuffle(a, x, b) for x in (low, high))
    return vectors
