"""Plain loops, an element at a time: all of `-O0`, and whatever has no better shape."""

from occ.codegen.common.code import Code
from occ.codegen.common.sums import Bindings, fold, sweep
from occ.codegen.cpu import tile
from occ.ir.index import product
from occ.ir.mlir import Value
from occ.ir.patterns import extents
from occ.ir.rewrite import Rewriter
from occ.schedule.nest import Nest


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

    def add_term(step: Bindings, sums: list[Value]) -> list[Value]:
        term = Rewriter((*point.bindings, *step))(reduction.term)
        return [fold(code, reduction.combiner, sums[0], term, None)]

    start = tile.starting_sums(code, reduction, [point])
    tile.finish(code, nest, [point], sweep(code, reduction, reduction.axes, start, add_term))
