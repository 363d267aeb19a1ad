"""The conditions on the inputs' sizes under which a trace holds."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export._unlift import _get_input_guards_for_graph
from torch.fx import Node
from torch.utils._pytree import MappingKey

from occ.errors import OccError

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


def guards_of(program: ExportedProgram, inputs: Sequence[Node]) -> list[Term]:
    """Export states them as Python, which is parsed here and never run."""
    symbolic = [node for node in inputs if _is_symbolic(node.meta["val"])]
    paths: list[Any] = [(MappingKey(node.name),) for node in symbolic]
    ranges = _get_input_guards_for_graph(symbolic, program.range_constraints, paths)
    named = {node.name: node for node in inputs}
    guards = []
    for code in dict.fromkeys((*ranges, *program._guards_code)) if symbolic else ():
        try:
            guards.append(_term(ast.parse(code, mode="eval").body, named))
        except (LookupError, SyntaxError):
            raise OccError(f"it holds only if {code}, which occ cannot check") from None
    return guards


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


def _term(tree: ast.expr, inputs: dict[str, Node]) -> Term:
    def applied(name: str, operands: Sequence[ast.expr]) -> Term:
        term = (name, *(_term(operand, inputs) for operand in operands[:2]))
        for operand in operands[2:]:
            term = (name, term, _term(operand, inputs))
        return term

    match tree:
        case ast.Constant(int(value) | float(value)):
            return value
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
