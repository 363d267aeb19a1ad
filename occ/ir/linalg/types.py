"""Between MLIR's types, the graph's and ONNX's."""

import ml_dtypes
import numpy as np

from occ.ir import mlir
from occ.ir.index import Shape
from occ.ir.mlir import Type, Value, ir
from occ.ir.semantics import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64

ONNX_DTYPES: dict[int, np.dtype] = {1: F32, 2: U8, 3: I8, 4: U16, 5: I16, 6: I32, 7: I64}
ONNX_DTYPES |= {9: BOOL, 11: F64, 12: U32, 13: U64}
ONNX_NUMBERS = {dtype: number for number, dtype in ONNX_DTYPES.items()}

_NATIVE: dict[str, np.dtype] = {"f32": F32, "f64": F64, "i1": BOOL, "index": I64}
_NATIVE |= {f"{prefix}i{8 * t.itemsize}": t for t in (I8, I16, I32, I64) for prefix in ("", "s")}
_NATIVE |= {f"ui{8 * t.itemsize}": t for t in (U8, U16, U32, U64)}

# The graph has no arithmetic on these, and holds their bits: ONNX's number, and the storage.
_STORED: dict[str, tuple[int, np.dtype]] = {"f16": (10, U16), "bf16": (16, U16)}
_STORED |= {"complex<f32>": (14, U64), "i4": (22, U8)}
_STORED |= {"f8E4M3FN": (17, U8), "f8E4M3FNUZ": (18, U8), "f8E5M2": (19, U8)}
_STORED |= {"f8E5M2FNUZ": (20, U8)}


def element_of(type_: Type) -> Type:
    return type_.element_type if isinstance(type_, ir.ShapedType) else type_


def native_dtype(element: Type) -> np.dtype | None:
    """The type that a payload computes in, if it can."""
    return _NATIVE.get(str(element))


def storage_dtype(element: Type) -> np.dtype | None:
    """The type of the tensor that holds such elements, if there is one."""
    name = str(element)
    return _STORED[name][1] if name in _STORED else _NATIVE.get(name)


def narrow_dtype(element: Type) -> np.dtype:
    """NumPy's type for elements that the graph only stores."""
    if (name := str(element)) in ("f16", "complex<f32>"):
        return np.dtype(np.float16 if name == "f16" else np.complex64)
    spelt = {"bf16": "bfloat16", "i4": "int4"}.get(name, f"float8_{name[2:].lower()}")
    return np.dtype(getattr(ml_dtypes, spelt))


def onnx_number(element: Type) -> int | None:
    name = str(element)
    if name in _NATIVE:
        return ONNX_NUMBERS[_NATIVE[name]]
    return _STORED[name][0] if name in _STORED else None


def with_kind(dtype: np.dtype, kind: str) -> np.dtype:
    """The signed ("i") or unsigned ("u") twin of an integer type; any other type as it is."""
    return np.dtype(f"{kind}{dtype.itemsize}") if dtype.kind in "iu" else dtype


def tensor_type(dtype: np.dtype, shape: Shape) -> Type:
    dims = [dim if isinstance(dim, int) else mlir.DYNAMIC for dim in shape]
    return ir.RankedTensorType.get(dims, mlir.element_type(dtype))


def cast_tensor(value: Value, type_: Type) -> Value:
    return value if value.type == type_ else mlir.value("tensor.cast", [value], type_)
