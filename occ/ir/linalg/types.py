"""Between MLIR's types and the graph's."""

import numpy as np

from occ.abi.element_types import ELEMENT_TYPES, ElementType
from occ.ir import mlir
from occ.ir.index import Shape
from occ.ir.mlir import Type, Value, ir
from occ.ir.semantics import DTYPES

_SPELT = {type.mlir: type for type in ELEMENT_TYPES.values() if type.stored in DTYPES}
_SPELT["index"] = _SPELT["i64"]


def element_of(type_: Type) -> Type:
    return type_.element_type if isinstance(type_, ir.ShapedType) else type_


def find_type(element: Type) -> ElementType | None:
    """The element type, if a graph's tensor can store it. A signless integer counts as signed."""
    return _SPELT.get(str(element).removeprefix("s"))


def native_dtype(element: Type) -> np.dtype | None:
    """The type that a payload computes in, if it has arithmetic on such elements."""
    found = find_type(element)
    return found.stored if found and found.stored == found.numpy else None


def storage_dtype(element: Type) -> np.dtype | None:
    """The type of the tensor that stores such elements, if there is one."""
    return found.stored if (found := find_type(element)) else None


def with_kind(dtype: np.dtype, kind: str) -> np.dtype:
    """The signed ("i") or unsigned ("u") twin of an integer type; any other type as it is."""
    return np.dtype(f"{kind}{dtype.itemsize}") if dtype.kind in "iu" else dtype


def tensor_type(dtype: np.dtype, shape: Shape) -> Type:
    dims = [dim if isinstance(dim, int) else mlir.DYNAMIC for dim in shape]
    return ir.RankedTensorType.get(dims, mlir.element_type(dtype))


def cast_tensor(value: Value, type_: Type) -> Value:
    return value if value.type == type_ else mlir.value("tensor.cast", [value], type_)
