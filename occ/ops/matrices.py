"""Factorisations, determinants and triangular systems, of batches of matrices."""

import math
from collections.abc import Sequence

from occ.ir.index import Dim, Shape, minimum, product
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, equal, from_index, less, select
from occ.ir.semantics import F64, I64
from occ.ops.builder import Builder, replaced
from occ.ops.checks import require_rank
from occ.ops.indexing import scattered
from occ.ops.reductions import extreme_position
from occ.ops.views import matrix_transpose


def factorised(build: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """LU with partial pivoting, in float64: both factors in one matrix, and each step's row."""
    require_rank(x, 2)
    *batch, rows, columns = x.shape
    count, steps = product(batch), minimum(rows, columns)

    def eliminate(done: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        a, swaps = carried
        sizes = build.compute(
            (count, rows), lambda i: select(less(i[1], done), -1, abs(a[(*i, done)]))
        )
        best = extreme_position(build, sizes, 1, "max")

        def element(i: Shape) -> Scalar:
            b, row, column = i
            chosen = apply("max", best[b, 0], done)
            source = select(equal(row, done), chosen, select(equal(row, chosen), done, row))
            pivot, own = a[b, chosen, done], a[b, source, column]
            factor = a[b, source, done] / select(equal(pivot, 0), 1, pivot)
            below = select(equal(column, done), factor, own - factor * a[b, chosen, column])
            return select(less(done, row) & apply("le", done, column), below, own)

        noted = build.update(swaps, (count,), lambda y, i: (y[i[0], done], best[i[0], 0]))
        return [build.compute(a.shape, element), noted]

    matrices = build.converted(build.reshape(x, (count, rows, columns)), F64)
    found = [matrices, build.full((count, steps), 0)]
    a, swaps = (
        found if steps == 0 else build.loop(found, lambda done, _: less(done, steps), eliminate)
    )
    return build.reshape(a, x.shape), build.reshape(swaps, (*batch, steps))


def signed_pivots(build: Builder, x: Tensor) -> Tensor:
    """Their product is the determinant."""
    require_rank(x, 2)
    build.same(x.shape[-2], x.shape[-1], "the rows and columns")
    a, swaps = factorised(build, x)
    return build.compute(
        swaps.shape, lambda i: select(equal(swaps[i], i[-1]), a[(*i, i[-1])], -a[(*i, i[-1])])
    )


def determinant(build: Builder, x: Tensor) -> Tensor:
    pivots = signed_pivots(build, x)
    return build.reshape(build.reduce_axes(pivots, [pivots.rank - 1], "mul"), x.shape[:-2])


def row_order(build: Builder, swaps: Tensor, rows: Dim) -> Tensor:
    """Where each row has come from. Each starts at its place, and goes back through the swaps."""
    *batch, steps = swaps.shape

    def step(order: Tensor, i: Shape) -> tuple:
        target, own = order[(*i[:-2], i[-1])], steps - 1 - i[-2]
        other = cast(swaps[(*i[:-2], own)], I64)
        return target, select(equal(target, own), other, select(equal(target, other), own, target))

    places = build.compute((*batch, rows), lambda i: from_index(i[-1]))
    return build.update(places, (*batch, steps, rows), step)


def solve_factorised(
    build: Builder, factors: Tensor, swaps: Tensor, b: Tensor, *, transposed: bool = False
) -> Tensor:
    """The x for which a x = b, where a or its transpose has been `factorised`."""
    size = build.same(factors.shape[-2], b.shape[-2], "the operands' sizes")
    order = row_order(build, swaps, size)

    def moved(i: Shape) -> Shape:
        return (*i[:-2], as_index(order[i[:-1]]), i[-1])

    a = matrix_transpose(build, factors) if transposed else factors
    given = b if transposed else build.compute(b.shape, lambda i: b[moved(i)])
    y = solve_triangular(build, a, given, lower=True, unit_diagonal=not transposed)
    x = solve_triangular(build, a, y, lower=False, unit_diagonal=transposed)
    return scattered(build, b, x, moved) if transposed else x


def cholesky(build: Builder, a: Tensor, *, lower: bool, spoils: bool = True) -> Tensor:
    """A matrix that is not positive definite gets a 0 on its diagonal or, if it `spoils`, NaNs."""
    size = build.same(a.shape[-2], a.shape[-1], "the matrix's sizes")
    a = a if lower else matrix_transpose(build, a)

    def step(factor: Tensor, i: Shape) -> tuple:
        *batch, row, column, k = i
        target, pivot = factor[(*batch, row, column)], factor[(*batch, column, k)]
        root = apply("sqrt", apply("max", target, 0))
        finished = select(equal(row, column), root, target / pivot)
        value = select(less(k, column), target - factor[(*batch, row, k)] * pivot, finished)
        return target, value, apply("le", column, row) & apply("le", k, column)

    triangle = build.compute(a.shape, lambda i: select(less(i[-2], i[-1]), 0, a[i]))
    found = build.update(triangle, (*a.shape, size), step)
    failed = build.reduce(a.shape[:-2], (size,), "or", lambda i, k: equal(found[i + k + k], 0))
    factor = build.compute(
        a.shape, lambda i: select(failed[i[:-2]] & spoils & ~less(i[-2], i[-1]), math.nan, found[i])
    )
    return factor if lower else matrix_transpose(build, factor)


def solve_triangular(
    build: Builder, a: Tensor, b: Tensor, *, lower: bool, unit_diagonal: bool
) -> Tensor:
    """The x for which a x = b, by substitution in place."""
    size = b.shape[-2]
    for have, want in zip(a.shape, replaced(b.shape, b.rank - 1, size)):
        build.same(have, want, "the operands' sizes")

    def step(x: Tensor, i: Shape) -> tuple:
        *batch, done, before, column = i
        row, k = (done, before) if lower else (size - 1 - done, size - 1 - before)
        target, entry = x[(*batch, row, column)], a[(*batch, row, k)]
        finished = target if unit_diagonal else target / entry
        value = select(less(before, done), target - entry * x[(*batch, k, column)], finished)
        return target, value, apply("le", before, done)

    return build.update(b, (*b.shape[:-1], size, b.shape[-1]), step)
