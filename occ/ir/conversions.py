"""Conversions between element types, in a payload."""

from occ.abi.element_types import ElementType
from occ.ir.encodings import Rounding, arithmetic_of
from occ.ir.scalar import Scalar, cast
from occ.ir.semantics import I64


def decode(code: Scalar, type: ElementType) -> Scalar:
    """The value, as a `type.held`, of an element that is stored as `code`."""
    return arithmetic_of(type).decode(code) if type.encoding else code


def encode(x: Scalar, type: ElementType) -> Scalar:
    """How `x`, which must be a value of `type`, is stored."""
    return arithmetic_of(type).encode(x) if type.encoding else x


def to_type(x: Scalar, type: ElementType, rounding: Rounding = Rounding()) -> Scalar:  # noqa: B008
    """`x` as ONNX's Cast gives it: the nearest value of `type`, as a `type.held`."""
    if type.encoding:
        return arithmetic_of(type).round(x, rounding)
    if x.dtype.kind == "f" and type.held.kind in "iu" and type.held.itemsize < 8:
        x = cast(x, I64)  # out of range is undefined, and other runtimes wrap
    return cast(x, type.held)
