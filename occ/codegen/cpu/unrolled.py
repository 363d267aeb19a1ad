"""Maps that choose a formula by an element's place in a small block, such as Winograd's transforms.

Emitting a whole block at once settles every choice, and shares what the formulas have in common.
"""

from collections.abc import Sequence
from itertools import product

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings
from occ.codegen.cpu import tile
from occ.ir import index
from occ.ir.index import Dim
from occ.ir.patterns import block_periods, cost, extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, Scalar, all_of, is_op, less, walk
from occ.schedule.nest import Nest


def emit_unrolled(code: Code, nest: Nest, *, block: Sequence[int]) -> None:
    *outer, inner = nest.axes
    periods = block_periods(outer, block)
    lanes = Lanes(code.lanes(nest.target.dtype))
    shape = [index.ceildiv(axis.extent, periods.get(axis, 1)) for axis in outer]
    work = index.ceildiv(inner.extent, lanes.count) * (cost(nest.value) + 4 * len(nest.value.loads))
    with code.tasks(index.product(shape), work) as task:
        # Each unrolled axis is first a block plus a step, so that divisions by the period cancel.
        steps = {axis: code.new_var(period) for axis, period in periods.items()}
        position = [
            number * periods[axis] + steps[axis] if axis in periods else number
            for axis, number in zip(outer, code.unflatten(task, shape))
        ]
        exists = all_of(
            [less(x, axis.extent) for x, axis in zip(position, outer) if axis in periods]
        )

        def emit_block(start: Dim, active: Dim) -> None:
            placed = nest.rewritten(Rewriter([*zip(outer, position), (inner, start + lanes.lane)]))
            _emit_block(code, placed, list(steps.values()), exists, lanes.first(active))

        tile.for_strips(code, inner.extent, lanes.count, emit_block)


def _emit_block(code: Code, block: Nest, steps: list[Dim], exists: Scalar, lanes: Lanes) -> None:
    points = [
        tuple(zip(steps, at))
        for at in product(*(range(n) for n in extents(steps) if isinstance(n, int)))
    ]
    # Choices that read the same elements at every point are safe even at points past the end.
    # They are emitted ahead of the tests for those, so that the points share their parts.
    choices = [
        x for x in walk(block.value, branches=False) if is_op(x, "select") and not x.args[0].loads
    ]
    shared = [x for x in choices if all(load.leaves.isdisjoint(steps) for load in x.loads)]
    tests = [Rewriter(point)(exists) for point in points]
    if shared and not all(isinstance(test, Const) for test in tests):
        for point in points:
            payload.emit(code, Rewriter(point)(shared[-1]), lanes)
    for point, test in zip(points, tests):

        def store(point: Bindings = point) -> None:
            tile.store_point(code, block, tile.Point(point, lanes))

        if not isinstance(test, Const):
            code.branch(payload.emit(code, test), store)
        elif test.value:
            store()
