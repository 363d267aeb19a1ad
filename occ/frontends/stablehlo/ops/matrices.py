"""Cholesky's factorisation and triangular systems, by substitution in place."""

import math

from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import lowering
from occ.ir.index import Shape
from occ.ir.scalar import Tensor, apply, equal, less, select
from occ.ops.builder import replaced


@lowering("cholesky")
def cholesky(op: Op, a: Tensor) -> Tensor:
    """As in JAX, a matrix that is not positive definite has a factor of NaNs."""
    size = op.build.same(a.shape[-2], a.shape[-1], "the matrix's sizes")
    is_lower = op.number("lower", False)
    a = a if is_lower else _transposed(op, a)

    def step(factor: Tensor, i: Shape) -> tuple:
        *batch, row, column, k = i
        target, pivot = factor[(*batch, row, column)], factor[(*batch, column, k)]
        root = apply("sqrt", apply("max", target, 0))
        finished = select(equal(row, column), root, target / pivot)
        value = select(less(k, column), target - factor[(*batch, row, k)] * pivot, finished)
        return target, value, apply("le", column, row) & apply("le", k, column)

    triangle = op.build.compute(a.shape, lambda i: select(less(i[-2], i[-1]), 0, a[i]))
    found = op.build.update(triangle, (*a.shape, size), step)
    failed = op.build.reduce(a.shape[:-2], (size,), "or", lambda i, k: equal(found[i + k + k], 0))
    factor = op.build.compute(
        a.shape, lambda i: select(failed[i[:-2]] & ~less(i[-2], i[-1]), math.nan, found[i])
    )
    return op.converted(factor if is_lower else _transposed(op, factor))


@lowering("triangular_solve")
def triangular_solve(op: Op, a: Tensor, b: Tensor) -> Tensor:
    """x a = b is solved as its transpose."""
    is_left, is_unit = op.number("left_side"), op.number("unit_diagonal")
    flips = (op.choice("transpose_a") != "NO_TRANSPOSE") == is_left
    a, b = _transposed(op, a) if flips else a, b if is_left else _transposed(op, b)
    is_lower, size = op.number("lower") != flips, b.shape[-2]
    for have, want in zip(a.shape, replaced(b.shape, b.rank - 1, size)):
        op.build.same(have, want, "the operands' sizes")

    def step(x: Tensor, i: Shape) -> tuple:
        *batch, done, before, column = i
        row, k = (done, before) if is_lower else (size - 1 - done, size - 1 - before)
        target, entry = x[(*batch, row, column)], a[(*batch, row, k)]
        finished = target if is_unit else target / entry
        value = select(less(before, done), target - entry * x[(*batch, k, column)], finished)
        return target, value, apply("le", before, done)

    x = op.build.update(b, (*b.shape[:-1], size, b.shape[-1]), step)
    return op.converted(x if is_left else _transposed(op, x))


def _transposed(op: Op, x: Tensor) -> Tensor:
    return op.build.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))
