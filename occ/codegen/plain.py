"""Plain loops, an element at a time: all of `-O0`, and whatever has no better shape."""

from collections.abc import Sequence

from occ.codegen import payload, tile
from occ.codegen.code import Code
from occ.codegen.nest import Nest
from occ.ir.graph import Update
from occ.ir.index import Var, loop_vars, product
from occ.ir.mlir import Value
from occ.ir.patterns import extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, Load


def emit_plain(code: Code, nest: Nest) -> None:
    with code.loops(extents(nest.axes)) as position:
        _emit_element(code, nest, tile.Point(tuple(zip(nest.axes, position)), None))


def emit_elements(code: Code, nest: Nest) -> None:
    """As `emit_plain`, but with the elements shared among the threads."""
    shape = extents(nest.axes)
    with code.tasks(product(shape), nest.depth + 4) as task:
        bindings = tuple(zip(nest.axes, code.unflatten(task, shape)))
        _emit_element(code, nest, tile.Point(bindings, None))


def _emit_element(code: Code, nest: Nest, point: tile.Point) -> None:
    if (reduction := nest.reduction) is None:
        tile.store_point(code, nest, point)
        return

    def combined(axes: Sequence[Var], total: Value, bindings: tile.Bindings) -> Value:
        if not axes:
            term = Rewriter(bindings)(reduction.term)
            return tile.fold(code, reduction.combiner, total, term, None)
        with code.loop(axes[0].extent, [total]) as loop:
            loop.values = [combined(axes[1:], loop.values[0], (*bindings, (axes[0], loop.index)))]
        return loop.values[0]

    (start,) = tile.starting_sums(code, reduction, [point])
    tile.finish(code, nest, [point], [combined(reduction.axes, start, point.bindings)])


def emit_update(code: Code, node: Update) -> None:
    with code.loops(node.extents) as position:
        at_step = Rewriter(zip(loop_vars(node.extents), position))
        condition, target, value = map(at_step, node.scalars)

        def store() -> None:
            assert isinstance(target, Load)
            payload.store(code, target, payload.emit(code, value))

        if not isinstance(condition, Const):
            code.branch(payload.emit(code, condition), store)
        elif condition.value:
            store()
