"""The conditions on the inputs' sizes under which a trace holds."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx import Node

from occ.errors import OccError
from occ.frontends.pytorch.private import (
    PythonPrinter,
    input_guards,
    pytree,
    shape_env_of,
    size_functions,
)
from occ.frontends.pytorch.small_sizes import SMALLEST_GENERAL, holds_from

# A number, or a tuple of an operation of `numbers` (or "size") and its operands.
Term = Any

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "remainder": "%"}
_SIGNS |= {"pow": "**", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_OPERATORS |= {ast.FloorDiv: "floordiv", ast.Mod: "remainder", ast.USub: "neg", ast.Not: "__not__"}
_OPERATORS |= {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt"}
_OPERATORS |= {ast.GtE: "ge", ast.And: "__and__", ast.Or: "__or__", ast.Pow: "pow"}
_FUNCTIONS = {name: name for name in ("min", "max", "abs", "round", "floor", "ceil", "sqrt")}
_FUNCTIONS |= {"sym_min": "min", "sym_max": "max", "sym_float": "Float", "float": "Float"}
_FUNCTIONS |= {"trunc": "Int", "int": "Int", "_sym_sqrt": "sqrt", "pow": "pow"}
_SIZE = re.compile(r"L((?:\[[^\[\]]+\]|\.\w+)+?)(?:\.size\(\)\[(\d+)\])?")


def guards_of(
    program: ExportedProgram, stated: Sequence[Any], inputs: Sequence[Node]
) -> list[Term]:
    """`stated` holds SymPy's conditions, or export's Python, which is parsed and never run."""
    specs = program.graph_signature.input_specs
    own = [x.arg for x in specs if x.kind == InputKind.USER_INPUT]
    positions = [k for k, x in enumerate(own) if not isinstance(x, ConstantArgument)]
    names = {node: own[k].name for node, k in zip(inputs, positions)}
    symbolic = [node for node in inputs if _is_symbolic(node.meta["val"])]
    if not symbolic:
        return []
    paths: list[Any] = [(pytree.MappingKey(names[node]),) for node in symbolic]
    ranges = input_guards(symbolic, program.range_constraints, paths)
    sizes, environment = sizes_of(symbolic), shape_env_of(program.graph_module)
    symbols = {size: term for size, term in reversed(sizes) if size.is_Symbol}
    recorded = (environment.replace(guard.expr) for guard in environment.guards)
    conditions = [x for x in recorded if x.free_symbols <= symbols.keys() and _matters(x)]
    conditions += [x if isinstance(x, str) else environment.replace(x) for x in stated]
    nodes = {f"flat_args_{k}": node for node, k in zip(inputs, positions)}  # of a strict export
    nodes |= {name: node for node, name in names.items()}
    named = nodes, {str(symbol): term for symbol, term in symbols.items()}
    guards = [_parsed(x, *named) for x in (*ranges, *conditions) if x is not sympy.true]
    derived = (x for x in sizes if not x[0].is_Symbol and x[0].free_symbols <= symbols.keys())
    guards += [("eq", term, _parsed(size, *named)) for size, term in derived]
    counted = _slices_counted(program, [x for x in conditions if not isinstance(x, str)])
    guards += [("ge", _parsed(x, *named), 0) for x in counted if x.free_symbols <= symbols.keys()]
    return list(dict.fromkeys(guards))


def sizes_of(inputs: Sequence[Node]) -> list[tuple[sympy.Expr, Term]]:
    """Each symbolic dimension."""
    return [
        (size.node.expr, ("size", node, axis))
        for node in inputs
        for axis, size in enumerate(getattr(node.meta["val"], "shape", ()))
        if isinstance(size, torch.SymInt)
    ]


def described(term: Term, names: Mapping[Node, str]) -> str:
    match term:
        case ("size", node, axis):
            return f"{names[node]}.shape[{axis}]"
        case (name, left, right) if name in _SIGNS:
            return f"({described(left, names)} {_SIGNS[name]} {described(right, names)})"
        case (name, *operands):
            return f"{name}({', '.join(described(x, names) for x in operands)})"
    return str(names.get(term, term))


def _is_symbolic(value: Any) -> bool:
    sizes = value.shape if isinstance(value, torch.Tensor) else [value]
    return any(isinstance(size, torch.SymInt) for size in sizes)


def _slices_counted(
    program: ExportedProgram, conditions: Sequence[sympy.Basic]
) -> list[sympy.Expr]:
    """PyTorch takes the length of `x[1:]` to be `n - 1`, which is wrong to use at 0."""
    values = [(node.target, node.meta.get("val")) for node in program.graph.nodes]
    numbers = [x.node.expr for _, x in values if isinstance(x, torch.SymInt | torch.SymBool)]
    used = set().union(*(x.free_symbols for x in (*numbers, *conditions) if not x.is_Symbol))
    slices = (x for target, x in values if target == torch.ops.aten.slice.Tensor)
    sizes = (size.node.expr for x in slices for size in x.shape if isinstance(size, torch.SymInt))
    return [
        size
        for size in dict.fromkeys(sizes)
        if size.free_symbols & used and size.subs(dict.fromkeys(used, 0)).is_negative
    ]


def _as_bound(a: sympy.Basic, b: sympy.Basic) -> sympy.Basic:
    """`n == min(9, n)` reads better as `n <= 9`."""
    for size, least in ((a, b), (b, a)):
        if type(least).__name__ == "Min" and size in least.args:
            return sympy.And(*(size <= limit for limit in least.args))
    return sympy.Eq(a, b)


def _matters(condition: sympy.Basic) -> bool:
    """PyTorch's operations test for sizes of 0 and 1 only to choose strides."""
    is_of_small = isinstance(condition, sympy.Ne) and condition.rhs in (0, 1)
    is_of_strides = is_of_small and not condition.has(size_functions.Mod, size_functions.PythonMod)
    return not is_of_strides and not holds_from(SMALLEST_GENERAL, condition)


def _parsed(x: str | sympy.Basic, inputs: dict[str, Node], symbols: dict[str, Term]) -> Term:
    code = x if isinstance(x, str) else PythonPrinter().doprint(x.replace(sympy.Eq, _as_bound))
    try:
        return _term(ast.parse(code, mode="eval").body, inputs, symbols)
    except (LookupError, SyntaxError, ValueError):
        raise OccError(f"it holds only if {code}, which occ cannot check") from None


def _term(tree: ast.expr, inputs: dict[str, Node], symbols: dict[str, Term]) -> Term:
    def applied(name: str, operands: Sequence[ast.expr]) -> Term:
        term = (name, *(_term(operand, inputs, symbols) for operand in operands[:2]))
        for operand in operands[2:]:
            term = (name, term, _term(operand, inputs, symbols))
        return term

    match tree:
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.Name(name):
            return symbols[name]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return applied(_OPERATORS[type(op)], [left, right])
        case ast.BoolOp(op, operands):
            return applied(_OPERATORS[type(op)], operands)
        case ast.UnaryOp(op, operand):
            return applied(_OPERATORS[type(op)], [operand])
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), operands):
            return applied(_FUNCTIONS[name], operands)
    if not (size := _SIZE.fullmatch(ast.unparse(tree))):
        raise LookupError
    # A placeholder is named after the path to its argument.
    name = "_".join(re.findall(r"\w+", size[1])).lower()
    node = inputs.get(name) or inputs[name.partition("_")[2]]
    return node if size[2] is None else ("size", node, int(size[2]))
