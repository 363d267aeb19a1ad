"""Determinants, Cholesky's factorisation and triangular systems, of batches of matrices."""

import math

from occ.ir.index import Shape, maximum, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select
from occ.ir.semantics import F64
from occ.ops.builder import Builder, replaced
from occ.ops.checks import require_rank
from occ.ops.reductions import extreme_position
from occ.ops.views import matrix_transpose


def determinant(build: Builder, x: Tensor) -> Tensor:
    """By Gaussian elimination with partial pivoting, in float64."""
    require_rank(x, 2)
    size = build.same(x.shape[-2], x.shape[-1], "the rows and columns")
    batch = product(x.shape[:-2])
    if size == 0:
        return build.full(x.shape[:-2], 1, F64)
    matrices = build.map(lambda x: cast(x, F64), build.reshape(x, (batch, size, size)))
    _, result = build.loop(
        [matrices, build.full((batch,), 1, F64)],
        lambda done, _: less(done, size),
        lambda _, carried: _eliminate(build, *carried),
    )
    return build.reshape(result, x.shape[:-2])


def _eliminate(build: Builder, a: Tensor, so_far: Tensor) -> tuple[Tensor, Tensor]:
    """Clears the first column. Gives the smaller matrices left, and the product of the pivots."""
    batch, size, _ = a.shape
    magnitudes = build.compute((batch, size), lambda i: abs(a[(*i, 0)]))
    best = extreme_position(build, magnitudes, 1, "max")
    pivots = build.compute((batch,), lambda i: a[i[0], best[i[0], 0], 0])

    def element(i: Shape) -> Scalar:
        b, row, column = i[0], i[1] + 1, i[2] + 1
        swapped = select(equal(best[b, 0], row), 0, row)
        factor = a[b, swapped, 0] / select(equal(pivots[b], 0), 1, pivots[b])
        return a[b, swapped, column] - factor * a[b, best[b, 0], column]

    def multiplied(i: Shape) -> Scalar:
        return so_far[i] * select(equal(best[i[0], 0], 0), pivots[i], -pivots[i])

    rest = maximum(size - 1, 0)
    return build.compute((batch, rest, rest), element), build.compute((batch,), multiplied)


def cholesky(build: Builder, a: Tensor, *, lower: bool) -> Tensor:
    """A matrix that is not positive definite has a factor of NaNs."""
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
        a.shape, lambda i: select(failed[i[:-2]] & ~less(i[-2], i[-1]), math.nan, found[i])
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
