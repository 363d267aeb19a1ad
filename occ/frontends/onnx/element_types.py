"""ONNX's element types, and the graph type that holds each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import TensorProto, helper

from occ.errors import OccError
from occ.ir.encodings import (
    BFloat16,
    Encoding,
    PowerOfTwo,
    Rounding,
    SmallFloat,
    SmallInteger,
)
from occ.ir.scalar import Scalar, cast
from occ.ir.semantics import DTYPES, F32, I8, I64, U8


@dataclass(frozen=True, eq=False)
class ElementType:
    """A type with an `encoding` is narrow: its values are held, exactly, in a wider `held`."""

    code: int
    held: np.dtype
    encoding: Encoding | None = None

    @cached_property
    def name(self) -> str:
        return type_name(self.code)

    @cached_property
    def numpy(self) -> np.dtype:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.code))

    @property
    def bits(self) -> int:
        """How many an element takes in a model's file."""
        return self.encoding.bits if self.encoding else 8 * self.held.itemsize

    @property
    def stored(self) -> np.dtype:
        """The graph type of a model's input or output."""
        return np.dtype(f"u{self.numpy.itemsize}") if self.encoding else self.held

    def convert(self, x: Scalar, rounding: Rounding = Rounding()) -> Scalar:  # noqa: B008
        """`x` as Cast would give it."""
        if self.encoding:
            return self.encoding.round(x, rounding)
        if x.dtype.kind == "f" and self.held.kind in "iu" and self.held.itemsize < 8:
            x = cast(x, I64)  # out of range is undefined, and other runtimes wrap
        return cast(x, self.held)

    def encode(self, x: Scalar) -> Scalar:
        return self.encoding.encode(x) if self.encoding else x

    def decode(self, x: Scalar) -> Scalar:
        return self.encoding.decode(x) if self.encoding else x

    def __repr__(self) -> str:
        return self.name


_NATIVE = {dtype: ElementType(helper.np_dtype_to_tensor_dtype(dtype), dtype) for dtype in DTYPES}
_NARROW = (
    ElementType(TensorProto.FLOAT16, F32, SmallFloat(5, 10, "ieee")),
    ElementType(TensorProto.BFLOAT16, F32, BFloat16()),
    ElementType(TensorProto.FLOAT8E4M3FN, F32, SmallFloat(4, 3, "fn")),
    ElementType(TensorProto.FLOAT8E4M3FNUZ, F32, SmallFloat(4, 3, "fnuz")),
    ElementType(TensorProto.FLOAT8E5M2, F32, SmallFloat(5, 2, "ieee")),
    ElementType(TensorProto.FLOAT8E5M2FNUZ, F32, SmallFloat(5, 2, "fnuz")),
    ElementType(TensorProto.FLOAT8E8M0, F32, PowerOfTwo()),
    ElementType(TensorProto.FLOAT6E2M3, F32, SmallFloat(2, 3, "none")),
    ElementType(TensorProto.FLOAT6E3M2, F32, SmallFloat(3, 2, "none")),
    ElementType(TensorProto.FLOAT4E2M1, F32, SmallFloat(2, 1, "none")),
    ElementType(TensorProto.INT4, I8, SmallInteger(4, signed=True)),
    ElementType(TensorProto.UINT4, U8, SmallInteger(4, signed=False)),
    ElementType(TensorProto.INT2, I8, SmallInteger(2, signed=True)),
    ElementType(TensorProto.UINT2, U8, SmallInteger(2, signed=False)),
)
ELEMENT_TYPES = {type.code: type for type in (*_NATIVE.values(), *_NARROW)}


def element_type(code: int) -> ElementType:
    if code not in ELEMENT_TYPES:
        raise OccError(f"the element type {type_name(code)} is not supported")
    return ELEMENT_TYPES[code]


def native_type(dtype: np.dtype) -> ElementType:
    return _NATIVE[dtype]


def type_name(code: int) -> str:
    """The name that operator schemas use."""
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else f"number {code}"
