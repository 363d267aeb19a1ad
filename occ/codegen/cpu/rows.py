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
from occ.schedule.nest import Nest, Reduction


def emit_row_reduction(code: Code, nest: Nest, *, accumulators: int) -> None:
    reduction = nest.reduction
    assert reduction
    dtype, shape = reduction.term.dtype, extents(nest.axes)
    lanes = Lanes(code.lanes(dtype))
    combine = partial(payload.combine, code, reduction.combiner, dtype)
    with code.tasks(index.product(shape), nest.work(code, 1) + 16) as task:
        row = tuple(zip(nest.axes, code.unflatten(task, shape)))
        sums = tile.starting_sums(code, reduction, [tile.Point((), lanes)] * accumulators)

        def add_row(step: Bindings, sums: list[Value]) -> list[Value]:
            return _add_row(code, reduction, (*row, *step), sums, lanes)

        terms = index.ceildiv(reduction.axes[-1].extent, accumulators * lanes.count)
        total = reduce(combine, sweep(code, reduction, reduction.axes[:-1], sums, add_row, terms))
        width = lanes.count
        while width := width // 2:
            total = combine(*(payload.shuffle(total, range(i, i + width)) for i in (0, width)))
        first = mlir.value(
            "vector.extract",
            [total],
            arith.type_of(dtype),
            static_position=ir.DenseI64ArrayAttr.get([0]),
        )
        tile.finish(code, nest, [tile.Point(row, None)], [first])


def _add_row(
    code: Code, reduction: Reduction, bindings: Bindings, sums: list[Value], lanes: Lanes
) -> list[Value]:
    """The innermost loop: with all the accumulators, then with one, and then a partial vector."""
    axis = reduction.axes[-1]

    def add(total: Value, start: Dim, active: Lanes = lanes) -> Value:
        term = Rewriter((*bindings, (axis, start + lanes.lane)))(reduction.term)
        return fold(code, reduction.combiner, total, term, active)

    def add_vectors(first: Dim, position: Dim, sums: list[Value]) -> list[Value]:
        start = first + position * len(sums) * lanes.count
        return [add(total, start + i * lanes.count) for i, total in enumerate(sums)]

    width = len(sums) * lanes.count
    if (steps := axis.extent // width) != 0:
        sums = reduce_over(code, reduction, steps, sums, partial(add_vectors, 0))
    done = steps * width
    if (steps := (axis.extent - done) // lanes.count) != 0:
        with code.loop(steps, sums[:1], "k") as loop:
            loop.values = add_vectors(done, loop.index, loop.values)
        sums, done = loop.values + sums[1:], done + steps * lanes.count
    if (rest := axis.extent - done) != 0:
        last, dtype = lanes.first(rest), reduction.term.dtype
        folded = add(sums[-1], done, last)
        kept = arith.operation("select", dtype, dtype, [payload.mask(code, last), folded, sums[-1]])
        sums = [*sums[:-1], kept]
    return sums
