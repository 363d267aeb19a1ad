"""ONNX's element types, as compiled models store them."""

from typing import NamedTuple

import numpy as np

from occ.errors import OccError
from occ.ir.weights import Weight


class ElementType(NamedTuple):
    name: str  # NumPy's or ml_dtypes'
    size: int  # in bytes; narrower types take a whole one


ELEMENT_TYPES = {
    1: ElementType("float32", 4),
    2: ElementType("uint8", 1),
    3: ElementType("int8", 1),
    4: ElementType("uint16", 2),
    5: ElementType("int16", 2),
    6: ElementType("int32", 4),
    7: ElementType("int64", 8),
    9: ElementType("bool", 1),
    10: ElementType("float16", 2),
    11: ElementType("float64", 8),
    12: ElementType("uint32", 4),
    13: ElementType("uint64", 8),
    14: ElementType("complex64", 8),
    15: ElementType("complex128", 16),
    16: ElementType("bfloat16", 2),
    17: ElementType("float8_e4m3fn", 1),
    18: ElementType("float8_e4m3fnuz", 1),
    19: ElementType("float8_e5m2", 1),
    20: ElementType("float8_e5m2fnuz", 1),
    21: ElementType("uint4", 1),
    22: ElementType("int4", 1),
    23: ElementType("float4_e2m1fn", 1),
    24: ElementType("float8_e8m0fnu", 1),
    25: ElementType("uint2", 1),
    26: ElementType("int2", 1),
    27: ElementType("float6_e2m3fn", 1),
    28: ElementType("float6_e3m2fn", 1),
}
_FIRST_ML_DTYPE = 16


def element_type(number: int) -> ElementType:
    if number not in ELEMENT_TYPES:
        raise OccError(f"a compiled model cannot take or return ONNX's element type {number}")
    return ELEMENT_TYPES[number]


def numpy_dtype(number: int) -> np.dtype:
    name = element_type(number).name
    if number < _FIRST_ML_DTYPE:
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def weight_bytes(weight: Weight) -> memoryview:
    """Loads a weight, as the dense bytes that compiled code reads."""
    data = np.ascontiguousarray(weight.load()).reshape(-1).view(np.uint8)
    if data.size != weight.nbytes:
        raise OccError(f"weight '{weight.name}' has {data.size} bytes, not {weight.nbytes}")
    return data.data
