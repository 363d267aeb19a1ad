"""Matrix products and convolutions: a workgroup takes a tile, and applies the tail as it stores.

A convolution's patches are gathered as they are staged, so it has no im2col copy.
"""

from collections.abc import Sequence
from functools import partial

from occ.codegen.common import payload
from occ.codegen.common.sums import Bindings
from occ.codegen.gpu.shapes.launching import Launcher
from occ.codegen.gpu.shapes.matrix_tiles import LaneMatrices, OpaqueMatrices
from occ.codegen.gpu.shapes.register_tiles import RegisterTile, Totals
from occ.codegen.gpu.shapes.staging import Staged, Window, sum_steps
from occ.codegen.gpu.shapes.together import at, run_at, store_points
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index
from occ.ir.conversions import encode
from occ.ir.graph import Schedule
from occ.ir.index import Dim
from occ.ir.mlir import Value
from occ.ir.rewrite import Rewriter
from occ.schedule.gpu.products import FMA, Product, size_of
from occ.schedule.gpu.tilings import Tiling
from occ.schedule.nest import Nest


def emit_contraction(launcher: Launcher, nest: Nest, schedule: Schedule) -> None:
    product, gpu = Product.of(nest), launcher.gpu
    assert product
    matrix = None if schedule["instruction"] == FMA else product.matrix_on(gpu)
    height, width, depth = schedule["tile"]
    tiling = Tiling(height, width, depth, schedule["share"], schedule["slices"], matrix)
    down, across = (
        index.ceildiv(size_of(product.rows), height),
        index.ceildiv(size_of(product.columns), width),
    )
    grid = (size_of(product.batch), down, across)

    with launcher.launch(index.product(grid), tiling.threads(gpu)) as (code, number):
        batch, row, column = code.unflatten(number, grid)
        (point,) = run_at(code, product.batch, batch, 1)
        rows, columns = Window(product.rows, row * height), Window(product.columns, column * width)
        factors = [at(product.left, point), at(product.right, point)]
        tile: RegisterTile | LaneMatrices | OpaqueMatrices
        if matrix and matrix is gpu.exact_matrix:
            tile = OpaqueMatrices(code, tiling)
        elif matrix and (type := product.narrow_type):
            factors = [encode(x, type) for x in factors]
            tile = (
                LaneMatrices(code, tiling, type) if matrix.result else OpaqueMatrices(code, tiling)
            )
        else:
            tile = RegisterTile(code, tiling, product.left.dtype)
        left, right = (
            Staged(code, tiling, x, window, size, Window(product.depth), *reads_of(schedule, name))
            for name, x, window, size in zip(
                ("left", "right"), factors, (rows, columns), (height, width)
            )
        )
        compensating = None if matrix else nest.reduction
        terms = size_of(product.depth)
        sums = sum_steps(
            code, tiling, tile.multiply, (left, right), terms, tile.zeros(), compensating
        )
        own = nest.rewritten(Rewriter(point))
        for totals in tile.totals(sums):
            store_totals(code, own, rows, columns, totals, schedule["run"])


def reads_of(schedule: Schedule, name: str) -> tuple[str, int]:
    return schedule[f"{name}_along"], schedule[f"{name}_run"]


def store_totals(
    code: Workgroup, nest: Nest, rows: Window, columns: Window, totals: Totals, run: int
) -> None:
    """Applies the tail to those of the totals that lie inside the result."""
    assert nest.reduction
    total, run = nest.reduction.total, min(run, len(totals.values))
    row, count = rows.first + totals.row, size_of(columns.axes) // run

    def store_run(number: Dim, values: Sequence[Value], place: Bindings) -> None:
        steps = run_at(code, columns.axes, code.let(number, count), run)
        points = [(*place, *step) for step in steps]
        for point, value in zip(points, values):
            payload.give(code, at(total, point), None, value)
        store_points(code, nest.target, nest.value, points)

    def store_row() -> None:
        (place,) = run_at(code, rows.axes, code.let(row, size_of(rows.axes)), 1)
        for k in range(0, len(totals.values), run):
            number = (columns.first + totals.column + k) // run
            with code.scope():
                code.if_less(
                    number, count, partial(store_run, number, totals.values[k : k + run], place)
                )

    with code.scope():
        code.if_less(row, size_of(rows.axes), store_row)
