"""Assertions for the faults in foreign code that upstream's run-time verification lets through."""

import math
from collections.abc import Sequence

from occ.ir import arith, mlir
from occ.ir.linalg.affine import bare_loops
from occ.ir.mlir import Module, Operation, Type, Value, ir

_DIVISIONS = {f"arith.{op}{kind}i" for op in ("div", "rem", "ceildiv") for kind in "su"}
_DIVISIONS |= {"arith.floordivsi", "index.divs", "index.divu", "index.rems", "index.remu"}
# The position of the memref among the operands; its subscripts follow it.
_ACCESSES = {
    "vector.load": 0,
    "vector.store": 1,
    "vector.transfer_read": 0,
    "vector.transfer_write": 1,
}
_NE, _SLE = 1, 3  # predicates of arith.cmpi


def add_guards(module: Module | Operation) -> None:
    for op in mlir.find(module.operation, {*_DIVISIONS, *_ACCESSES}):
        is_masked = op.parent.name == "vector.mask"
        with ir.InsertionPoint(op.parent if is_masked else op):
            if op.name in _ACCESSES:
                _guard_access(op, is_masked)
            elif not is_masked:
                _guard_division(op)


def extent(memref: Value, axis: int) -> Value:
    return mlir.value("memref.dim", [memref, arith.index_constant(axis)], ir.IndexType.get())


def _guard_division(op: Operation) -> None:
    a, b = op.operands
    _require([_compare(_NE, b, _number(0, b.type))], "division by zero")
    if "u" not in op.name.partition(".")[2]:
        element = b.type.element_type if isinstance(b.type, ir.VectorType) else b.type
        lowest = -(2 ** (63 if isinstance(element, ir.IndexType) else element.width - 1))
        tests = [_compare(_NE, x, _number(n, b.type)) for x, n in ((a, lowest), (b, -1))]
        _require([mlir.value("arith.ori", tests, tests[0].type)], "a division overflows")


def _guard_access(op: Operation, is_masked: bool) -> None:
    memref, *rest = list(op.operands)[_ACCESSES[op.name] :]
    vector = (op.result if len(op.results) else op.operands[0]).type
    rank = memref.type.rank
    widths: list[int | None] = [1] * rank  # None where the operation tests the end itself
    if isinstance(memref.type.element_type, ir.VectorType):
        pass
    elif "permutation_map" in op.attributes:
        is_masked = is_masked or op.attributes["operandSegmentSizes"][3] > 0
        axes = bare_loops(op.attributes["permutation_map"].value)
        for axis, width, inside in zip(axes, vector.shape, op.attributes["in_bounds"]):
            if axis is not None:
                widths[axis] = width if inside.value and not is_masked else None
    elif vector.rank:
        widths[-vector.rank :] = vector.shape
    tests = []
    for axis, (start, width) in enumerate(zip(rest, widths)):
        tests.append(_compare(_SLE, arith.index_constant(0), start))
        if width is not None:
            room = [extent(memref, axis), arith.index_constant(width)]
            tests.append(_compare(_SLE, start, mlir.value("arith.subi", room, start.type)))
    _require(tests, "out-of-bounds access")


def _number(number: int, type_: Type) -> Value:
    if not isinstance(type_, ir.VectorType):
        return mlir.value("arith.constant", [], type_, value=ir.IntegerAttr.get(type_, number))
    return mlir.value("vector.broadcast", [_number(number, type_.element_type)], type_)


def _compare(predicate: int, a: Value, b: Value) -> Value:
    result = ir.IntegerType.get_signless(1)
    if isinstance(a.type, ir.VectorType):
        result = ir.VectorType.get(a.type.shape, result)
    return mlir.value("arith.cmpi", [a, b], result, predicate=mlir.i64_attr(predicate))


def _require(conditions: Sequence[Value], message: str) -> None:
    for condition in conditions:
        if isinstance(type_ := condition.type, ir.VectorType):
            flat = ir.VectorType.get([math.prod(type_.shape)], type_.element_type)
            lanes = mlir.value("vector.shape_cast", [condition], flat)
            kind = ir.Attribute.parse("#vector.kind<and>")
            condition = mlir.value("vector.reduction", [lanes], type_.element_type, kind=kind)
        mlir.create("cf.assert", [condition], msg=ir.StringAttr.get(message))
