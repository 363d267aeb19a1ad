"""Parses the symbolic sizes of a .pt2 file, which SymPy would evaluate as Python."""

import ast
import operator
import re
from typing import Any

import sympy

from occ.errors import OccError
from occ.frontends.pytorch.private import int_oo, size_functions

_SYMBOL = re.compile(r"[a-z]{1,4}[0-9]{1,6}")
_ASSUMPTIONS = {"integer", "real", "positive", "nonnegative"}
_CONSTANTS = {"true": sympy.true, "false": sympy.false, "oo": sympy.oo, "int_oo": int_oo}
_OF_SYMPY = ["Integer", "Rational", "Add", "Mul", "Pow", "Abs", "Max", "Min", "floor", "ceiling"]
_OF_SYMPY += ["Equality", "Unequality", "Eq", "Ne", "And", "Or", "Not", "Piecewise"]
_OF_SYMPY += ["LessThan", "StrictLessThan", "GreaterThan", "StrictGreaterThan"]
_FUNCTIONS = {name: getattr(sympy, name) for name in _OF_SYMPY} | {
    "ExprCondPair": sympy.functions.elementary.piecewise.ExprCondPair,
    **{name: getattr(size_functions, name) for name in size_functions.__all__},
    **{
        n: f
        for n, f in vars(size_functions).items()
        if n.startswith(("OpaqueUnaryFn_", "BitwiseFn_"))
    },
}
_OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_OPERATORS |= {ast.Div: operator.truediv, ast.FloorDiv: size_functions.FloorDiv, ast.Pow: sympy.Pow}
_OPERATORS |= {ast.Eq: sympy.Eq, ast.NotEq: sympy.Ne, ast.Lt: sympy.Lt, ast.LtE: sympy.Le}
_OPERATORS |= {ast.Gt: sympy.Gt, ast.GtE: sympy.Ge, ast.BitAnd: sympy.And, ast.BitOr: sympy.Or}
_POWERS = (sympy.Pow, size_functions.PowByNatural, size_functions.LShift, size_functions.RShift)
# Beyond these, a few characters would ask for a number that fills the memory.
_MAX_EXPONENT, _MAX_NUMBER = 64, 2**256


def parse_size(text: str) -> sympy.Basic:
    try:
        return _expression(ast.parse(text, mode="eval").body)
    except (LookupError, SyntaxError, TypeError, ValueError):
        raise OccError(f"the size {text[:80]!r} is not arithmetic") from None


def is_symbol(name: str) -> bool:
    return bool(_SYMBOL.fullmatch(name))


def _expression(tree: ast.expr) -> sympy.Basic:
    match tree:
        case ast.Constant(bool(value) | int(value) | float(value)):
            return sympy.S(value)
        case ast.Name(name):
            return sympy.Symbol(name, integer=True) if is_symbol(name) else _CONSTANTS[name]
        case ast.UnaryOp(ast.USub(), operand):
            return _applied(operator.neg, [operand])
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _applied(_OPERATORS[type(op)], [left, right])
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))], keywords) if is_symbol(name):
            return sympy.Symbol(name, **dict(map(_assumption, keywords)))
        case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
            return sympy.Float(float(digits))
        case ast.Call(ast.Name(name), operands, []):
            return _applied(_FUNCTIONS[name], operands)
    raise ValueError


def _applied(function: Any, trees: list[ast.expr]) -> sympy.Basic:
    operands = list(map(_expression, trees))
    if function in _POWERS and operands[1].is_number and abs(operands[1]) > _MAX_EXPONENT:
        raise ValueError
    result = function(*operands)
    if any(max(abs(x.p), x.q) > _MAX_NUMBER for x in result.atoms(sympy.Rational)):
        raise ValueError
    return result


def _assumption(keyword: ast.keyword) -> tuple[str, bool]:
    match keyword:
        case ast.keyword(str(name), ast.Constant(bool(value))) if name in _ASSUMPTIONS:
            return name, value
    raise ValueError
