"""Inverses, linear systems and factorisations. They are computed in float64."""

from typing import Any

from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Dim, Shape, minimum, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select
from occ.ir.semantics import F64
from occ.ops.builder import Builder
from occ.ops.checks import check_range
from occ.ops.matrices import (
    cholesky,
    determinant,
    factorised,
    row_order,
    signed_pivots,
    solve_factorised,
    solve_triangular,
)
from occ.ops.views import matrix_transpose

aten("linalg_det", "det")(lambda call, x: determinant(call.build, x))


def _first_fault(build: Builder, factor: Tensor, is_cholesky: bool) -> Tensor:
    """As LAPACK's `info`: the place on the diagonal, from 1, at which it has failed, or 0."""
    size = minimum(*factor.shape[-2:])

    def place(i: Shape, k: Shape) -> Scalar:
        pivot = factor[(*i, *k, *k)]
        return select(~(pivot > 0) if is_cholesky else equal(pivot, 0), k[0], size)

    first = build.reduce(factor.shape[:-2], (size,), "min", place)
    return build.map(lambda k: select(k < size, k + 1, 0), first)


def _reported(call: Call, info: Tensor, checks: bool, message: str) -> Tensor:
    if checks or not call.name.endswith("_ex"):
        worst = call.build.reduce((), info.shape, "max", lambda _, k: info[k])[()]
        call.build.check(worst <= 0, message, worst)
    return info


def _lu(call: Call, a: Tensor, checks: bool) -> tuple[Tensor, Tensor, Tensor]:
    factors, swaps = factorised(call.build, a)
    info = _first_fault(call.build, factors, False)
    return factors, swaps, _reported(call, info, checks, "the matrix is singular: pivot {} is 0")


def _identity(build: Builder, like: Tensor) -> Tensor:
    return build.compute(like.shape, lambda i: cast(equal(i[-2], i[-1]), F64))


def _batched(build: Builder, *operands: tuple[Tensor, int]) -> list[Tensor]:
    """Each comes with its own rank, and the axes before those broadcast together."""
    batch = build.broadcast(*(x.shape[:-rank] for x, rank in operands))
    return [build.broadcast_to(x, (*batch, *x.shape[-rank:])) for x, rank in operands]


def _results(call: Call, *all_of_them: Tensor) -> Any:
    return all_of_them if len(call.types) > 1 else all_of_them[0]


@aten("linalg_inv", "inverse", "linalg_inv_ex")
def inverse(call: Call, a: Tensor, checks: bool = False) -> Any:
    factors, swaps, info = _lu(call, a, checks)
    found = solve_factorised(call.build, factors, swaps, _identity(call.build, a))
    return _results(call, found, info)


@aten("linalg_tensorinv")
def tensor_inverse(call: Call, a: Tensor, count: int) -> Tensor:
    before, after = a.shape[:count], a.shape[count:]
    found = inverse(call, call.build.reshape(a, (product(before), product(after))))
    return call.build.reshape(found, (*after, *before))


@aten("linalg_solve", "linalg_solve_ex")
def solve(call: Call, a: Tensor, b: Tensor, is_left: bool, checks: bool = False) -> Any:
    build, is_vector = call.build, b.rank == 1 or b.shape == a.shape[:-1]
    b = build.reshape(b, (*b.shape, 1)) if is_vector else b
    a, b = (x if is_left else matrix_transpose(build, x) for x in (a, b))
    factors, swaps, info = _lu(call, a, checks)
    x = solve_factorised(
        build, *_batched(build, (factors, 2), (swaps, 1), (call.tensor(b, F64), 2))
    )
    x = x if is_left else matrix_transpose(build, x)
    return _results(call, build.reshape(x, x.shape[:-1]) if is_vector else x, info)


@aten("linalg_lu_factor", "linalg_lu_factor_ex")
def lu_factor(call: Call, a: Tensor, _pivots: bool, checks: bool = False) -> Any:
    factors, swaps, info = _lu(call, a, checks)
    return factors, call.build.map(lambda row: row + 1, swaps), info


def _swaps(call: Call, pivots: Tensor, rows: Dim) -> Tensor:
    swaps = call.build.map(lambda row: row - 1, pivots)
    check_range(call.build, swaps, rows, "a pivot names row {} of {}")
    return swaps


def _unpacked(build: Builder, factors: Tensor, swaps: Tensor) -> list[Tensor]:
    *batch, rows, columns = factors.shape
    order, least = row_order(build, swaps, rows), minimum(rows, columns)

    def lower(i: Shape) -> Scalar:
        return select(less(i[-1], i[-2]), factors[i], cast(equal(i[-1], i[-2]), factors.dtype))

    return [
        build.compute((*batch, rows, rows), lambda i: equal(order[(*i[:-2], i[-1])], i[-2])),
        build.compute((*batch, rows, least), lower),
        build.compute(
            (*batch, least, columns), lambda i: select(less(i[-1], i[-2]), 0, factors[i])
        ),
    ]


aten("linalg_lu")(lambda call, a, _: _unpacked(call.build, *factorised(call.build, a)))


@aten("lu_unpack")
def lu_unpack(call: Call, factors: Tensor, pivots: Tensor, *wanted: bool) -> list[Tensor]:
    found = _unpacked(call.build, factors, _swaps(call, pivots, factors.shape[-2]))
    is_wanted = wanted[1], wanted[0], wanted[0]
    return [x if wants else call.build.full((0,), 0) for x, wants in zip(found, is_wanted)]


@aten("linalg_lu_solve")
def lu_solve(
    call: Call, factors: Tensor, pivots: Tensor, b: Tensor, is_left: bool, is_adjoint: bool
) -> Tensor:
    build, swaps = call.build, _swaps(call, pivots, factors.shape[-2])
    b = call.tensor(b if is_left else matrix_transpose(build, b), F64)
    operands = _batched(build, (call.tensor(factors, F64), 2), (swaps, 1), (b, 2))
    x = solve_factorised(build, *operands, transposed=is_adjoint == is_left)
    return x if is_left else matrix_transpose(build, x)


@aten("linalg_slogdet", "slogdet")
def signed_log_determinant(call: Call, a: Tensor) -> list[Tensor]:
    build, pivots = call.build, signed_pivots(call.build, a)
    signs = build.map(lambda x: cast(x > 0, F64) - cast(x < 0, F64), pivots)
    logarithms = build.map(lambda x: apply("log", abs(x)), pivots)
    totals = (
        build.reduce_axes(x, [x.rank - 1], c) for x, c in ((signs, "mul"), (logarithms, "add"))
    )
    return [build.reshape(x, a.shape[:-2]) for x in totals]


@aten("logdet")
def log_determinant(call: Call, a: Tensor) -> Tensor:
    return call.build.map(lambda sign, x: x + apply("log", sign), *signed_log_determinant(call, a))


@aten("linalg_cholesky", "cholesky", "linalg_cholesky_ex")
def factor(call: Call, a: Tensor, is_upper: bool, checks: bool = False) -> Any:
    found = cholesky(call.build, call.tensor(a, F64), lower=not is_upper, spoils=False)
    message = "the matrix is not positive definite in its first {} rows"
    return _results(
        call, found, _reported(call, _first_fault(call.build, found, True), checks, message)
    )


@aten("linalg_solve_triangular")
def triangular(
    call: Call, a: Tensor, b: Tensor, is_upper: bool, is_left: bool = True, is_unit: bool = False
) -> Tensor:
    build = call.build
    sides = (call.tensor(x if is_left else matrix_transpose(build, x), F64) for x in (a, b))
    a, b = _batched(build, *((x, 2) for x in sides))
    x = solve_triangular(build, a, b, lower=is_upper != is_left, unit_diagonal=is_unit)
    return x if is_left else matrix_transpose(build, x)


@aten("triangular_solve")
def old_triangular(
    call: Call, b: Tensor, a: Tensor, is_upper: bool, transposes: bool, is_unit: bool
) -> list[Tensor]:
    used = matrix_transpose(call.build, a) if transposes else a
    x = triangular(call, used, b, is_upper != transposes, True, is_unit)
    return [x, _batched(call.build, (a, 2), (b, 2))[0]]


@aten("cholesky_solve")
def cholesky_solve(call: Call, b: Tensor, a: Tensor, is_upper: bool) -> Tensor:
    lower, upper = (a, matrix_transpose(call.build, a))[:: -1 if is_upper else 1]
    return triangular(call, upper, triangular(call, lower, b, False), True)


aten("cholesky_inverse")(
    lambda call, a, is_upper: cholesky_solve(call, _identity(call.build, a), a, is_upper)
)
