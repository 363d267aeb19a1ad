"""Conversions of narrow types, spelt out as arithmetic on the types that the graph has.

Each encoding has `round`, to its nearest value, `encode`, from such a value to its code, and
`decode`, back again.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from occ.abi.element_types import BFLOAT16, ElementType, SmallFloat, SmallInteger
from occ.ir.scalar import Scalar, apply, bitcast, cast, const, equal, select
from occ.ir.semantics import F32, F64, I64, U8, U16, U32, U64

_MANTISSA, _BIAS = 23, 127  # of float32


@dataclass(frozen=True)
class Rounding:
    """The attributes of ONNX's Cast. Only the 8-bit floats heed them."""

    saturate: bool = False
    mode: str = "up"


def is_nan(x: Scalar) -> Scalar:
    return apply("ne", x, x)


class _Integer:
    def __init__(self, type: ElementType) -> None:
        self._bits, self._held = type.bits, type.held

    def round(self, x: Scalar, rounding: Rounding) -> Scalar:
        """Integers wrap. ONNX leaves a float out of range undefined, and its tests expect 0."""
        if x.dtype.kind != "f":
            return self.decode(cast(x, U8))
        wrapped = self.decode(cast(cast(x, I64), U8))
        return select(equal(cast(wrapped, x.dtype), apply("trunc", x)), wrapped, 0)

    def encode(self, x: Scalar) -> Scalar:
        return cast(x, U8) & (2**self._bits - 1)

    def decode(self, code: Scalar) -> Scalar:
        spare = 8 - self._bits
        return cast(code << spare, self._held) >> spare


class _Float:
    def __init__(self, type: ElementType, fields: SmallFloat) -> None:
        self._bits, self._stored = type.bits, type.stored
        self._mantissa, self._specials = fields.mantissa, fields.specials
        bias = 2 ** (fields.exponent - 1) - (fields.specials != "fnuz")
        self._sign = 2 ** (type.bits - 1)
        self._rebias = (_BIAS - bias) << fields.mantissa
        self._least_normal = 2.0 ** (1 - bias)
        self._smallest = self._least_normal / 2**fields.mantissa
        special_codes = {"ieee": 2**fields.mantissa, "fn": 1}.get(fields.specials, 0)
        self._top_code = self._sign - 1 - special_codes
        exponent, fraction = divmod(self._top_code, 2**fields.mantissa)
        self.largest = (1 + fraction / 2**fields.mantissa) * 2.0 ** (exponent - bias)

    def round(self, x: Scalar, rounding: Rounding | None = None) -> Scalar:
        x = x if x.dtype == F64 else cast(x, F32)
        size = self._round_magnitude(abs(x))
        if self._specials == "none":
            size = apply("min", size, self.largest)
        else:
            beyond = math.inf if self._specials == "ieee" else math.nan
            size = select(size > self.largest, beyond, size)
        result = apply("copysign", size, x)
        if self._specials == "fnuz":
            result = select(equal(size, 0), size, result)
        if self._specials == "none":
            result = select(is_nan(x), apply("copysign", const(0, x.dtype), -x), result)
        return cast(result, F32)

    def _round_magnitude(self, size: Scalar) -> Scalar:
        """Adds and takes away a power of two whose last bit is worth one step of this format."""
        bits = U64 if size.dtype == F64 else U32
        clamped = apply("min", apply("max", size, self._least_normal), 2 * self.largest)
        power = bitcast(
            bitcast(clamped, bits) & bitcast(const(math.inf, size.dtype), bits), size.dtype
        )
        shift = power * 2.0 ** (np.finfo(size.dtype).nmant - self._mantissa)
        return size + shift - shift

    def encode(self, x: Scalar) -> Scalar:
        size = abs(x)
        normal = (bitcast(size, U32) >> (_MANTISSA - self._mantissa)) - self._rebias
        code = select(size < self._least_normal, cast(size * (1 / self._smallest), U32), normal)
        if self._specials == "ieee":
            code = select(size > self.largest, self._top_code + 1, code)
        if self._specials != "none":
            quiet = self._top_code + 1 + 2 ** (self._mantissa - 1) * (self._specials == "ieee")
            code = select(is_nan(x), quiet, code)
        return cast(code | (bitcast(x, U32) >> 31) * self._sign, self._stored)

    def decode(self, code: Scalar) -> Scalar:
        code = cast(code, U32)
        low = code & (self._sign - 1)
        normal = bitcast((low + self._rebias) << (_MANTISSA - self._mantissa), F32)
        size = select(low < 2**self._mantissa, cast(low, F32) * self._smallest, normal)
        if self._specials in ("ieee", "fn"):
            size = select(low > self._top_code, math.nan, size)
        if self._specials == "ieee":
            size = select(equal(low, self._top_code + 1), math.inf, size)
        value = select(equal(code & self._sign, 0), size, -size)
        if self._specials == "fnuz":
            return select(equal(code, self._sign), math.nan, value)
        return value


class _BFloat16(_Float):
    """The upper half of a float32, which makes each step a few integer operations."""

    def round(self, x: Scalar, rounding: Rounding | None = None) -> Scalar:
        if x.dtype != F32:
            return super().round(x)
        bits = bitcast(x, U32)
        nearest = bits + 0x7FFF + ((bits >> 16) & 1)
        return bitcast(select(is_nan(x), bits | 0x400000, nearest) & 0xFFFF0000, F32)

    def encode(self, x: Scalar) -> Scalar:
        return cast(bitcast(x, U32) >> 16, U16)

    def decode(self, code: Scalar) -> Scalar:
        return bitcast(cast(code, U32) << 16, F32)


class _PowerOfTwo:
    def round(self, x: Scalar, rounding: Rounding) -> Scalar:
        size = abs(cast(x, F64))
        carry = {"up": 2**52 - 1, "nearest": 2**51, "down": 0}[rounding.mode]
        power = bitcast((bitcast(size, U64) + carry) & (0x7FF << 52), F64)
        low, high = 2.0**-_BIAS, 2.0**_BIAS
        inside = apply("min", apply("max", power, low), high)
        kept = ~is_nan(size) if rounding.saturate else (size >= low) & (size <= high)
        return cast(select(kept, inside, math.nan), F32)

    def encode(self, x: Scalar) -> Scalar:
        return cast(bitcast(x, U32) >> _MANTISSA, U8)

    def decode(self, code: Scalar) -> Scalar:
        power = select(equal(code, 0), 2.0**-_BIAS, bitcast(cast(code, U32) << _MANTISSA, F32))
        return select(equal(code, 255), math.nan, power)


def largest_of(type: ElementType) -> float:
    arithmetic = arithmetic_of(type)
    assert isinstance(arithmetic, _Float)
    return arithmetic.largest


@cache
def arithmetic_of(type: ElementType) -> _Integer | _Float | _PowerOfTwo:
    if isinstance(type.encoding, SmallFloat):
        return (_BFloat16 if type is BFLOAT16 else _Float)(type, type.encoding)
    return _Integer(type) if isinstance(type.encoding, SmallInteger) else _PowerOfTwo()
