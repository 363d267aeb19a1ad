"""Reductions along memory: vectors of partial totals, combined across the lanes at the end."""

from functools import partial, reduce

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings, fold, reduce_over, sweep
from occ.codegen.cpu import tile
from occ.ir import arith, index, mlir
from occ.ir.index import Dim
from occ.ir.mlir import Value, ir
from occ.ir.patterns import extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Scalar
from occ.schedule.nest import Nest, Reduction


def emit_row_reduction(code: Code, nest: Nest, *, accumulators: int, together: int = 1) -> None:
    """`together` neighbouring results are summed at once, and share the loads that they can."""
    reduction = nest.reduction
    assert reduction
    dtype, (*outer, length) = reduction.term.dtype, extents(nest.axes) or (1,)
    lanes, grid = Lanes(code.lanes(dtype)), (*outer, index.ceildiv(length, together))
    with code.tasks(index.product(grid), nest.work(code, together) + 16) as task:
        *above, group = code.unflatten(task, grid)
        places = [group * together + k for k in range(together)]
        # A short last group sums its last row again, and stores it once.
        inside = (
            places if length % together == 0 else [index.minimum(x, length - 1) for x in places]
        )
        rows = [tuple(zip(nest.axes, (*above, place))) for place in inside]
        points = [tile.Point((), lanes)] * (accumulators * together)

        def add_rows(step: Bindings, sums: list[Value]) -> list[Value]:
            return _add_rows(code, reduction, [(*row, *step) for row in rows], sums, lanes)

        terms = index.ceildiv(reduction.axes[-1].extent, accumulators * lanes.count)
        sums = tile.starting_sums(code, reduction, points)
        sums = sweep(code, reduction, reduction.axes[:-1], sums, add_rows, terms)
        for k, (row, place) in enumerate(zip(rows, places)):
            total = _across_lanes(code, reduction, sums[k::together], lanes.count)
            finish = partial(tile.finish, code, nest, [tile.Point(row, None)], [total])
            if k == 0 or inside is places:
                finish()
            else:
                code.if_less(place, length, finish)


def _across_lanes(code: Code, reduction: Reduction, sums: list[Value], width: int) -> Value:
    dtype = reduction.term.dtype
    combine = partial(payload.combine, code, reduction.combiner, dtype)
    total = reduce(combine, sums)
    while width := width // 2:
        total = combine(*(payload.shuffle(total, range(i, i + width)) for i in (0, width)))
    first = ir.DenseI64ArrayAttr.get([0])
    return mlir.value("vector.extract", [total], arith.type_of(dtype), static_position=first)


def _add_rows(
    code: Code, reduction: Reduction, rows: list[Bindings], sums: list[Value], lanes: Lanes
) -> list[Value]:
    """The innermost loop: with all the accumulators, then with one, and then a partial vector.

    `sums` has the first accumulator of each row, then the second, and so on.
    """
    axis, count = reduction.axes[-1], len(rows)

    def add(sums: list[Value], start: Dim, active: Lanes = lanes) -> list[Value]:
        def term(position: int) -> Scalar:
            step = start + position // count * lanes.count + lanes.lane
            return Rewriter((*rows[position % count], (axis, step)))(reduction.term)

        return [fold(code, reduction.combiner, x, term(i), active) for i, x in enumerate(sums)]

    width = len(sums) // count * lanes.count
    if (steps := axis.extent // width) != 0:
        sums = reduce_over(code, reduction, steps, sums, lambda k, sums: add(sums, k * width))
    done = steps * width
    if (steps := (axis.extent - done) // lanes.count) != 0:
        with code.loop(steps, sums[:count], "k") as loop:
            loop.values = add(loop.values, done + loop.index * lanes.count)
        sums, done = loop.values + sums[count:], done + steps * lanes.count
    if (rest := axis.extent - done) != 0:
        last, dtype = lanes.first(rest), reduction.term.dtype
        kept = [
            arith.operation("select", dtype, dtype, [payload.mask(code, last), new, old])
            for new, old in zip(add(sums[-count:], done, last), sums[-count:])
        ]
        sums = [*sums[:-count], *kept]
    return sums
