"""ONNX's names for element types, and the types that its models may use."""

from onnx import TensorProto

from occ.abi.element_types import ELEMENT_TYPES, ElementType
from occ.errors import OccError
from occ.ir.semantics import DTYPES


def element_type(code: int) -> ElementType:
    if code not in ELEMENT_TYPES or ELEMENT_TYPES[code].held not in DTYPES:
        raise OccError(f"the element type {type_name(code)} is not supported")
    return ELEMENT_TYPES[code]


def type_name(code: int) -> str:
    """The name that operator schemas use."""
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else f"number {code}"
