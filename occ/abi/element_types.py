"""The table of element types, from which every frontend, the IR and the C header take theirs.

A *narrow* type is one that generated code has no arithmetic for, such as float16 or int4. In memory
it is *stored* as a code of bits. In a computation it is *held*, exactly, in a wider type.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from occ.errors import OccError


@dataclass(frozen=True)
class SmallInteger:
    signed: bool


@dataclass(frozen=True)
class SmallFloat:
    """A sign bit, then so many bits of exponent and of mantissa.

    `specials` tells which codes are not numbers. "ieee": the top exponent holds infinity and NaNs.
    "fn": the top code is NaN. "fnuz": NaN takes the place of negative zero. "none": there are none.
    """

    exponent: int
    mantissa: int
    specials: Literal["ieee", "fn", "fnuz", "none"]


@dataclass(frozen=True)
class PowerOfTwo:
    """The exponent of a float32, with no sign and no zero."""


Encoding = SmallInteger | SmallFloat | PowerOfTwo


@dataclass(frozen=True, eq=False)
class ElementType:
    code: int  # ONNX's number, which signatures and the C header use too
    name: str  # NumPy's or ml_dtypes'
    mlir: str
    bits: int  # in a model's file, where narrow types are packed
    encoding: Encoding | None = None  # set if the type is narrow

    @property
    def size(self) -> int:
        """Bytes in an input or output, where a type narrower than a byte takes a whole one."""
        return -(-self.bits // 8)

    @cached_property
    def numpy(self) -> np.dtype:
        if hasattr(np, self.name):
            return np.dtype(self.name)
        import ml_dtypes  # slow to import, and most libraries load without it

        return np.dtype(getattr(ml_dtypes, self.name))

    @cached_property
    def held(self) -> np.dtype:
        if isinstance(self.encoding, SmallInteger):
            return np.dtype(np.int8 if self.encoding.signed else np.uint8)
        return np.dtype(np.float32) if self.encoding else self.numpy

    @cached_property
    def stored(self) -> np.dtype:
        """The type of a graph's tensor that holds these elements as they lie in memory."""
        is_bits = self.encoding or self is COMPLEX64
        return np.dtype(f"u{self.size}") if is_bits else self.numpy

    def __repr__(self) -> str:
        return self.name


_TYPES = (
    ElementType(1, "float32", "f32", 32),
    ElementType(2, "uint8", "ui8", 8),
    ElementType(3, "int8", "i8", 8),
    ElementType(4, "uint16", "ui16", 16),
    ElementType(5, "int16", "i16", 16),
    ElementType(6, "int32", "i32", 32),
    ElementType(7, "int64", "i64", 64),
    ElementType(9, "bool", "i1", 8),
    FLOAT16 := ElementType(10, "float16", "f16", 16, SmallFloat(5, 10, "ieee")),
    ElementType(11, "float64", "f64", 64),
    ElementType(12, "uint32", "ui32", 32),
    ElementType(13, "uint64", "ui64", 64),
    COMPLEX64 := ElementType(14, "complex64", "complex<f32>", 64),
    ElementType(15, "complex128", "complex<f64>", 128),
    BFLOAT16 := ElementType(16, "bfloat16", "bf16", 16, SmallFloat(8, 7, "ieee")),
    ElementType(17, "float8_e4m3fn", "f8E4M3FN", 8, SmallFloat(4, 3, "fn")),
    ElementType(18, "float8_e4m3fnuz", "f8E4M3FNUZ", 8, SmallFloat(4, 3, "fnuz")),
    ElementType(19, "float8_e5m2", "f8E5M2", 8, SmallFloat(5, 2, "ieee")),
    ElementType(20, "float8_e5m2fnuz", "f8E5M2FNUZ", 8, SmallFloat(5, 2, "fnuz")),
    ElementType(21, "uint4", "ui4", 4, SmallInteger(signed=False)),
    ElementType(22, "int4", "i4", 4, SmallInteger(signed=True)),
    ElementType(23, "float4_e2m1fn", "f4E2M1FN", 4, SmallFloat(2, 1, "none")),
    ElementType(24, "float8_e8m0fnu", "f8E8M0FNU", 8, PowerOfTwo()),
    ElementType(25, "uint2", "ui2", 2, SmallInteger(signed=False)),
    ElementType(26, "int2", "i2", 2, SmallInteger(signed=True)),
    ElementType(27, "float6_e2m3fn", "f6E2M3FN", 6, SmallFloat(2, 3, "none")),
    ElementType(28, "float6_e3m2fn", "f6E3M2FN", 6, SmallFloat(3, 2, "none")),
)
ELEMENT_TYPES = {type.code: type for type in _TYPES}
NAMED_TYPES = {type.name: type for type in _TYPES}


def element_type(code: int) -> ElementType:
    if code not in ELEMENT_TYPES:
        raise OccError(f"a compiled model cannot take or return ONNX's element type {code}")
    return ELEMENT_TYPES[code]


def native_type(dtype: np.dtype) -> ElementType:
    """The element type of a graph's tensor whose elements are plain numbers of that `dtype`."""
    return NAMED_TYPES[dtype.name]


def numpy_dtype(code: int) -> np.dtype:
    return element_type(code).numpy
