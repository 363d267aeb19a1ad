"""Gives the transcendental operations bodies: our own vector code, or else the C library's."""

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.elementary import applied
from occ.ir import arith, mlir
from occ.ir.elementary.on_cpus import Formula, formula_of
from occ.ir.mlir import Module, Operation, Value, ir
from occ.ir.program import Program
from occ.ir.semantics import F32, F64, INEXACT

_OPERATIONS = {f"math.{op}": op for op in INEXACT - {"fma"}} | {"arith.remf": "fmod"}
_INLINED = ("exp", "log", "log2", "tanh", "erf")  # of float32: short, and in kernels' tails


def _libm_body(module: Module, op: str, arguments: list[Value]) -> Value:
    result, count = arguments[0].type, arith.lanes_of(arguments[0])
    element = result.element_type if count else result
    name = {"powf": "pow"}.get(op, op) + ("f" if element == arith.type_of(F32) else "")
    if name not in ir.SymbolTable(module.operation):
        with ir.InsertionPoint(module.body):
            mlir.function(name, [element] * len(arguments), [element])
    if not count:
        return mlir.call(name, arguments, [element]).result
    lanes = [mlir.create("vector.to_elements", [x], [element] * count).results for x in arguments]
    results = [mlir.call(name, operands, [element]).result for operands in zip(*lanes)]
    return mlir.value("vector.from_elements", results, result)


def _own_body(
    program: Program, op: str, formula: Formula, dtype: np.dtype, arguments: list[Value]
) -> Value:
    """A lane's result does not depend on which way its neighbours go."""
    code = Code(program.target, payload.emit)
    usual = applied(code, formula.usual, dtype, arguments)
    if not formula.is_usual:
        return usual
    holds = applied(code, formula.is_usual, dtype, arguments)

    def mixed() -> list[Value]:
        other = (
            applied(code, formula.otherwise, dtype, arguments)
            if formula.otherwise
            else _libm_body(program.module, op, arguments)
        )
        return [arith.operation("select", dtype, dtype, [holds, usual, other])]

    return code.branch(payload.in_every_lane(holds), lambda: [usual], mixed, [usual.type])[0]


def _suffix(op: Operation) -> str | None:
    """Tells apart the functions for each type, and is None for a type that has none."""
    type_ = op.result.type
    if isinstance(type_, ir.VectorType) and (type_.rank != 1 or type_.shape[0] == 1):
        return None
    count = arith.lanes_of(op.result)
    names = (f"f{8 * d.itemsize}" for d in (F32, F64) if type_ == arith.type_of(d, count))
    return next((f"{count}x{name}" if count else name for name in names), None)


def run(program: Program) -> None:
    module = program.module
    with module.context, ir.Location.unknown():
        for op in mlir.find(module.operation, _OPERATIONS):
            if (suffix := _suffix(op)) is None:
                continue
            kind, types = _OPERATIONS[op.name], [x.type for x in op.operands]
            if (name := f"occ_{kind}_{suffix}") not in ir.SymbolTable(module.operation):
                with ir.InsertionPoint(module.body):
                    function = mlir.function(name, types, types[:1])
                formula = formula_of(kind, dtype := F32 if suffix.endswith("f32") else F64)
                if kind in _INLINED and dtype == F32:
                    function.attributes["llvm.always_inline"] = ir.UnitAttr.get()
                with ir.InsertionPoint(block := mlir.add_block(function, types)):
                    arguments = list(block.arguments)
                    result = (
                        _own_body(program, kind, formula, dtype, arguments)
                        if formula
                        else _libm_body(module, kind, arguments)
                    )
                    mlir.create("func.return", [result])
            with ir.InsertionPoint(op):
                op.result.replace_all_uses_with(
                    mlir.call(name, list(op.operands), types[:1]).result
                )
            op.erase()
