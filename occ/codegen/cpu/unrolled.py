"""Maps that choose a formula by an element's place in a small block, such as Winograd's transforms.

Emitting a whole block at once settles every choice, and shares what the formulas have in common.
"""

from itertools import product

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.cpu import tile
from occ.ir import index
from occ.ir.index import Dim, Var
from occ.ir.patterns import cost, extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, IndexValue, Scalar, all_of, is_op, less, walk
from occ.schedule.nest import Nest

_MAX_PERIOD = 8
_MAX_BLOCK = 64


def _switch(x: Scalar, axes: tuple[Var, ...]) -> tuple[Var, int] | None:
    """The axis and the period, if `x` chooses by the axis itself or by a remainder of it."""
    if not is_op(x, "select") or not is_op(test := x.args[0], "eq"):
        return None
    place, wanted = test.args
    if not (isinstance(place, IndexValue) and isinstance(wanted, Const)):
        return None
    for axis in (axis for axis in axes if place.leaves == {axis}):
        for period in range(2, _MAX_PERIOD + 1):
            if place.indices[0] == (axis if axis.extent == period else axis % period):
                return axis, period
    return None


def block_periods(nest: Nest) -> dict[Var, int]:
    """How far to unroll each axis, or nothing for a map that is not of this kind."""
    switches = [found for x in walk(nest.value) if (found := _switch(x, nest.axes[:-1]))]
    periods = dict(switches)
    is_small = index.is_within(index.product(list(periods.values())), _MAX_BLOCK + 1)
    return periods if len(switches) > 1 and is_small and not nest.reduction else {}


def emit_unrolled(code: Code, nest: Nest, periods: dict[Var, int]) -> None:
    *outer, inner = nest.axes
    lanes = Lanes(code.lanes(nest.target.dtype))
    shape = [index.ceildiv(axis.extent, periods.get(axis, 1)) for axis in outer]
    work = index.ceildiv(inner.extent, lanes.count) * (cost(nest.value) + 4 * len(nest.value.loads))
    with code.tasks(index.product(shape), work) as task:
        # Each unrolled axis is first a block plus a step, so that divisions by the period cancel.
        steps = {axis: code.new_var(period) for axis, period in periods.items()}
        position = [
            block * periods[axis] + steps[axis] if axis in periods else block
            for axis, block in zip(outer, code.unflatten(task, shape))
        ]
        exists = all_of(
            [less(x, axis.extent) for x, axis in zip(position, outer) if axis in periods]
        )

        def emit_block(start: Dim, active: Dim) -> None:
            block = nest.rewritten(Rewriter([*zip(outer, position), (inner, start + lanes.lane)]))
            _emit_block(code, block, list(steps.values()), exists, lanes.first(active))

        tile.for_strips(code, inner.extent, lanes.count, emit_block)


def _emit_block(code: Code, block: Nest, steps: list[Dim], exists: Scalar, lanes: Lanes) -> None:
    points = [
        tuple(zip(steps, at))
        for at in product(*(range(n) for n in extents(steps) if isinstance(n, int)))
    ]
    # Choices that read the same elements at every point are safe even at points past the end.
    # They are emitted ahead of the tests for those, so that the points share their parts.
    choices = [x for x in walk(block.value) if is_op(x, "select") and not x.args[0].loads]
    shared = [x for x in choices if all(load.leaves.isdisjoint(steps) for load in x.loads)]
    tests = [Rewriter(point)(exists) for point in points]
    if shared and not all(isinstance(test, Const) for test in tests):
        for point in points:
            payload.emit(code, Rewriter(point)(shared[-1]), lanes)
    for point, test in zip(points, tests):

        def store(point: tile.Bindings = point) -> None:
            tile.store_point(code, block, tile.Point(point, lanes))

        if not isinstance(test, Const):
            code.branch(payload.emit(code, test), store)
        elif test.value:
            store()
