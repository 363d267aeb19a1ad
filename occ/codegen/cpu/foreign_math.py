"""Puts the mathematics of foreign code in forms that the `expand-math` pass or the C library has.

Upstream's `convert-math-to-libm` will not do: it fails on any operation that libm lacks.
"""

import math
from collections.abc import Sequence

from occ.ir import mlir
from occ.ir.mlir import Module, Operation, Value, ir
from occ.ir.semantics import INEXACT

_EXPANDED = {f"math.{op}" for op in INEXACT - {"fma"}}
_LIBRARY = {"math.cbrt"}


def simplify_math(module: Module) -> None:
    """Elements must be f32 or f64 already."""
    for op in mlir.find(module.operation, _EXPANDED | _LIBRARY):
        type_ = op.result.type
        is_vector = isinstance(type_, ir.VectorType)
        if op.name in _EXPANDED and (not is_vector or (type_.rank == 1 and type_.shape[0] > 1)):
            continue
        with ir.InsertionPoint(op):
            if is_vector:
                lanes = [_scalar(module, op, xs) for xs in zip(*map(_elements, op.operands))]
                result = mlir.value("vector.from_elements", lanes, type_)
            else:
                result = _scalar(module, op, list(op.operands))
        op.result.replace_all_uses_with(result)
        op.erase()


def _elements(vector: Value) -> Sequence[Value]:
    types = [vector.type.element_type] * math.prod(vector.type.shape)
    return list(mlir.create("vector.to_elements", [vector], types).results)


def _scalar(module: Module, op: Operation, operands: Sequence[Value]) -> Value:
    element = operands[0].type
    if op.name in _EXPANDED:
        return mlir.value(op.name, operands, element)
    name = op.name.removeprefix("math.") + "f" * isinstance(element, ir.F32Type)
    if name not in ir.SymbolTable(module.operation):
        with ir.InsertionPoint(module.body):
            mlir.function(name, [element], [element])
    return mlir.call(name, operands, [element]).result
