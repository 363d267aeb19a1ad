"""Between subscripts and affine maps."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from occ.ir import index
from occ.ir.index import Binary, Dim, Expr, Shape, Var
from occ.ir.mlir import ir

_OPERATORS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: operator.mod,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: index.ceildiv,
}


def is_affine(x: Dim) -> bool:
    """Whether `x` is made of loop variables, numbers, and divisions by numbers."""
    return all(
        len(monomial) <= 1 and all(map(_is_affine_atom, monomial)) for monomial, _ in index.terms(x)
    )


def to_affine(x: Dim) -> ir.AffineExpr:
    if not isinstance(x, Expr):
        return ir.AffineExpr.get_constant(x)
    if isinstance(x, Var):
        return ir.AffineExpr.get_dim(x.position)
    if isinstance(x, Binary):
        return ir.AffineExpr.get_floor_div(to_affine(x.left), to_affine(x.right))
    if (remainder := _remainder_in(x)) is not None:
        factor, dividend, divisor = remainder
        rest = x - factor * (dividend % divisor)
        return to_affine(dividend) % divisor * factor + to_affine(rest)
    parts = [to_affine(m[0]) * f if m else to_affine(f) for m, f in x.terms]
    return reduce(operator.add, parts)


def apply_map(affine_map: ir.AffineMap, operands: Sequence[Dim]) -> Shape:
    """The map's results; `operands` are its dimensions and then its symbols."""

    def evaluate(expr: ir.AffineExpr) -> Dim:
        if isinstance(expr, ir.AffineConstantExpr):
            return expr.value
        if isinstance(expr, ir.AffineDimExpr):
            return operands[expr.position]
        if isinstance(expr, ir.AffineSymbolExpr):
            return operands[affine_map.n_dims + expr.position]
        return _OPERATORS[type(expr)](evaluate(expr.lhs), evaluate(expr.rhs))

    return tuple(map(evaluate, affine_map.results))


def bare_loops(affine_map: ir.AffineMap) -> list[int | None]:
    """For each result, the loop that it is, if it is nothing more."""
    return [r.position if isinstance(r, ir.AffineDimExpr) else None for r in affine_map.results]


def _is_affine_atom(atom: index.Atom) -> bool:
    if isinstance(atom, Binary):
        return atom.op == "floordiv" and isinstance(atom.right, int) and is_affine(atom.left)
    return isinstance(atom, Var)


def _remainder_in(x: Expr) -> tuple[int, Dim, int] | None:
    """Finds `factor * (dividend % divisor)` among the terms, where it lies multiplied out."""
    quotients = [(m[0], f) for m, f in x.terms if m and isinstance(m[0], Binary)]
    for quotient, weight in quotients:
        for dividend in (quotient.left, *(other for other, _ in quotients)):
            inner = dividend.right if dividend is not quotient.left else 1  # type: ignore[union-attr]
            assert isinstance(quotient.right, int) and isinstance(inner, int)
            divisor = quotient.right // inner
            if divisor > 1 and weight % divisor == 0 and dividend // divisor is quotient:
                factor = -weight // divisor
                if len(index.terms(x - factor * (dividend % divisor))) < len(x.terms) - 1:
                    return factor, dividend, divisor
    return None
