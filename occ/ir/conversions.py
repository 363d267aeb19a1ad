"""Conversions between element types, in a payload.

Those of the 8- and 16-bit floats are operations of their own, so that passes can see a narrow value
for what it is, and a dump can show it. `occ.ir.encodings` has the arithmetic behind them.
"""

from collections.abc import Mapping
from functools import cached_property

from occ.abi.element_types import BFLOAT16, ElementType, SmallFloat
from occ.ir.encodings import Rounding, arithmetic_of, largest_of
from occ.ir.scalar import Const, Load, Op, Scalar, Tensor, apply, cast, is_op, walk
from occ.ir.semantics import F32, F64, I64


class Conversion(Op):
    """`decode` from a code, `encode` to one, or `round` to the nearest value of `type`."""

    type: ElementType

    @staticmethod
    def of(op: str, type: ElementType, x: Scalar) -> Scalar:
        if isinstance(x, Conversion) and x.type is type:
            if (op, x.op) == ("decode", "encode") or (op, x.op) == ("encode", "decode"):
                return x.args[0]
            if op == "round":
                return x
        if isinstance(x, Const) or not is_explicit(type):
            return getattr(arithmetic_of(type), op)(x)
        dtype = type.stored if op == "encode" else F32
        return Conversion._intern((op, type, x), dtype, op=op, args=(x,), type=type)

    @cached_property
    def expanded(self) -> Scalar:
        return getattr(arithmetic_of(self.type), self.op)(self.args[0])

    def __repr__(self) -> str:
        return f"{self.op}_{self.type}({self.args[0]})"


def is_explicit(type: ElementType) -> bool:
    """Types of less than a byte are unpacked with shifts, as a block format's codes are."""
    return isinstance(type.encoding, SmallFloat) and type.bits >= 8


def decode(code: Scalar, type: ElementType) -> Scalar:
    """The value, as a `type.held`, of an element that is stored as `code`."""
    return Conversion.of("decode", type, cast(code, type.stored)) if type.encoding else code


def encode(x: Scalar, type: ElementType) -> Scalar:
    """How `x`, which must be a value of `type`, is stored."""
    return Conversion.of("encode", type, x) if type.encoding else x


def to_type(x: Scalar, type: ElementType, rounding: Rounding = Rounding()) -> Scalar:  # noqa: B008
    """`x` as ONNX's Cast gives it: the nearest value of `type`, as a `type.held`."""
    if is_explicit(type):
        # A large integer must not be rounded twice, and bfloat16 has the range to hold one.
        x = cast(x, F64 if x.dtype == F64 or (type is BFLOAT16 and x.dtype != F32) else F32)
        if rounding.saturate and type.bits == 8:
            x = apply("max", apply("min", x, largest_of(type)), -largest_of(type))
        return Conversion.of("round", type, x)
    if type.encoding:
        return arithmetic_of(type).round(x, rounding)
    if x.dtype.kind == "f" and type.held.kind in "iu" and type.held.itemsize < 8:
        x = cast(x, I64)  # out of range is undefined, and other runtimes wrap
    return cast(x, type.held)


def narrow_type(x: Scalar, known: Mapping[Tensor, ElementType] | None = None) -> ElementType | None:
    """The narrow float of which `x` is always a value. `known` has that of some tensors."""

    def own_type(x: Scalar) -> ElementType | None:
        if isinstance(x, Load):
            return known.get(x.tensor) if known else None
        return x.type if isinstance(x, Conversion) else None

    def holds(x: Scalar, type: ElementType) -> bool:
        if isinstance(x, Const):
            return to_type(x, type) is x
        if is_op(x, "select", "when", "max", "min"):
            return all(holds(side, type) for side in x.args[-2:])
        return own_type(x) is type

    types = filter(None, map(own_type, walk(x)))
    return next((type for type in types if x.dtype == type.held and holds(x, type)), None)
