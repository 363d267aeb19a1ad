"""How the operations of `occ.ir.semantics` are spelt in MLIR's arith and math dialects."""

from collections.abc import Sequence

import numpy as np

from occ.ir import mlir
from occ.ir.mlir import Type, Value, ir
from occ.ir.semantics import BOOL, COMPARISONS, INEXACT

# For floats, signed integers, and unsigned integers or booleans.
SPELLINGS: dict[str, tuple[str | None, str | None, str | None]] = {
    "add": ("arith.addf", "arith.addi", "arith.addi"),
    "sub": ("arith.subf", "arith.subi", "arith.subi"),
    "mul": ("arith.mulf", "arith.muli", "arith.muli"),
    "div": ("arith.divf", "arith.divsi", "arith.divui"),
    "rem": ("arith.remf", "arith.remsi", "arith.remui"),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "min": ("arith.minimumf", "arith.minsi", "arith.minui"),
    "neg": ("arith.negf", None, None),
    "abs": ("math.absf", "math.absi", None),
    "and": (None, "arith.andi", "arith.andi"),
    "or": (None, "arith.ori", "arith.ori"),
    "xor": (None, "arith.xori", "arith.xori"),
    "shl": (None, "arith.shli", "arith.shli"),
    "shr": (None, "arith.shrsi", "arith.shrui"),
} | {
    op: (f"math.{op}", None, None)
    for op in (*sorted(INEXACT), "sqrt", "floor", "ceil", "trunc", "roundeven", "copysign")
}

# The numbers of the predicates of `arith.cmpf` and `arith.cmpi`, in the same three columns.
PREDICATES = {"lt": (4, 2, 6), "le": (5, 3, 7), "eq": (1, 0, 0), "ne": (13, 1, 1)}


def column(dtype: np.dtype) -> int:
    return {"f": 0, "i": 1}.get(dtype.kind, 2)


def lanes_of(value: Value) -> int | None:
    return value.type.shape[0] if isinstance(value.type, ir.VectorType) else None


def type_of(dtype: np.dtype, lanes: int | None = None) -> Type:
    element = mlir.element_type(dtype)
    return ir.VectorType.get([lanes], element) if lanes else element


def constant(array: np.ndarray, lanes: int | None = None) -> Value:
    """A number, or with `lanes` a vector of that number or of that many numbers."""
    result = type_of(array.dtype, lanes)
    if array.ndim:
        attribute = ir.DenseElementsAttr.get([_number(x) for x in array], type=result)
    else:
        attribute = _number(array)
        attribute = ir.DenseElementsAttr.get_splat(result, attribute) if lanes else attribute
    return mlir.value("arith.constant", [], result, value=attribute)


def index_constant(number: int) -> Value:
    index = ir.IndexType.get()
    wrapped = (number + 2**63) % 2**64 - 2**63
    return mlir.value("arith.constant", [], index, value=ir.IntegerAttr.get(index, wrapped))


def operation(op: str, source: np.dtype, dtype: np.dtype, args: Sequence[Value]) -> Value:
    """`op` on scalars or vectors of `source`. What MLIR leaves undefined is left undefined."""
    result = type_of(dtype, lanes_of(args[-1]))
    if op in ("select", "when"):
        return mlir.value("arith.select", args, result)
    if op in COMPARISONS:
        name = "arith.cmpf" if source.kind == "f" else "arith.cmpi"
        return mlir.value(
            name, args, result, predicate=mlir.i64_attr(PREDICATES[op][column(source)])
        )
    if op == "cast":
        conversion = _conversion(source, dtype)
        return mlir.value(conversion, args, result) if conversion else args[0]
    spelling = "arith.bitcast" if op == "bitcast" else SPELLINGS[op][column(source)]
    if spelling is None:
        raise TypeError(f"{op} is not defined for {source}")
    return mlir.value(spelling, args, result)


def _number(array: np.ndarray) -> ir.Attribute:
    element = mlir.element_type(array.dtype)
    if array.dtype.kind == "f":
        return ir.FloatAttr.get(element, float(array))
    if array.dtype == BOOL:
        return ir.BoolAttr.get(bool(array))
    return ir.IntegerAttr.get(element, int(array.view(f"i{array.itemsize}")))


def _conversion(source: np.dtype, dtype: np.dtype) -> str | None:
    wider = source == BOOL or dtype.itemsize > source.itemsize
    if source.kind == dtype.kind == "f":
        return "arith.extf" if wider else "arith.truncf"
    if source.kind == "f":
        return "arith.fptosi" if dtype.kind == "i" else "arith.fptoui"
    if dtype.kind == "f":
        return "arith.sitofp" if source.kind == "i" else "arith.uitofp"
    if wider:
        return "arith.extsi" if source.kind == "i" else "arith.extui"
    return "arith.trunci" if dtype.itemsize < source.itemsize else None
