"""Reductions along memory: vectors of partial totals, combined across the lanes at the end."""

from collections.abc import Sequence
from functools import partial, reduce

from occ.codegen import payload, tile
from occ.codegen.code import Code
from occ.codegen.nest import Nest, Reduction
from occ.codegen.payload import Lanes
from occ.ir import arith, index, mlir
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value, ir
from occ.ir.patterns import estimate, extents
from occ.ir.rewrite import Rewriter

_ACCUMULATORS = 4  # hides the latency of the combining instruction


def emit_row_reduction(code: Code, nest: Nest) -> None:
    reduction = nest.reduction
    assert reduction
    dtype, shape = reduction.term.dtype, extents(nest.axes)
    lanes = Lanes(code.lanes(dtype))
    count = min(_ACCUMULATORS, max(estimate(reduction.axes[-1].extent) // lanes.count, 1))
    combine = partial(payload.combine, code, reduction.combiner, dtype)
    with code.tasks(index.product(shape), nest.work(code, 1) + 16) as task:
        row = tuple(zip(nest.axes, code.unflatten(task, shape)))
        sums = tile.starting_sums(code, reduction, [tile.Point((), lanes)] * count)
        total = reduce(combine, _sweep(code, reduction, reduction.axes, sums, row, lanes))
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


def _sweep(
    code: Code,
    reduction: Reduction,
    axes: Sequence[Var],
    sums: list[Value],
    bindings: tile.Bindings,
    lanes: Lanes,
) -> list[Value]:
    axis = axes[0]
    if len(axes) > 1:
        with code.loop(axis.extent, sums) as loop:
            inner = (*bindings, (axis, loop.index))
            loop.values = _sweep(code, reduction, axes[1:], loop.values, inner, lanes)
        return loop.values

    def fold(total: Value, start: Dim, active: Lanes = lanes) -> Value:
        term = Rewriter((*bindings, (axis, start + lanes.lane)))(reduction.term)
        return tile.fold(code, reduction.combiner, total, term, active)

    done: Dim = 0
    for count in dict.fromkeys((len(sums), 1)):
        width = count * lanes.count
        if (steps := (axis.extent - done) // width) != 0:
            with code.loop(steps, sums[:count]) as loop:
                start = done + loop.index * width
                loop.values = [fold(s, start + i * lanes.count) for i, s in enumerate(loop.values)]
            sums, done = loop.values + sums[count:], done + steps * width
    if (rest := axis.extent - done) != 0:
        last, dtype = lanes.first(rest), reduction.term.dtype
        folded = fold(sums[-1], done, last)
        sums[-1] = arith.operation(
            "select", dtype, dtype, [payload.mask(code, last), folded, sums[-1]]
        )
    return sums
