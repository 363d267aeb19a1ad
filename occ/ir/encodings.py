"""The number formats that the graph lacks, as arithmetic on the wider types that hold them.

Each has `round`, to the nearest value of the format, `encode`, from such a value to its bits, and
`decode`, back again.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from occ.ir.scalar import Scalar, apply, bitcast, cast, const, equal, select
from occ.ir.semantics import F32, F64, I8, I64, U8, U16, U32, U64

_MANTISSA, _BIAS = 23, 127  # of float32


@dataclass(frozen=True)
class Rounding:
    """Cast's attributes. Only the 8-bit floats heed them."""

    saturate: bool = False
    mode: str = "up"


def is_nan(x: Scalar) -> Scalar:
    return apply("ne", x, x)


@dataclass(frozen=True)
class SmallInteger:
    bits: int
    signed: bool

    def round(self, x: Scalar, rounding: Rounding) -> Scalar:
        """Integers wrap. ONNX leaves a float out of range undefined, and its tests expect 0."""
        if x.dtype.kind != "f":
            return self.decode(cast(x, U8))
        wrapped = self.decode(cast(cast(x, I64), U8))
        return select(equal(cast(wrapped, x.dtype), apply("trunc", x)), wrapped, 0)

    def encode(self, x: Scalar) -> Scalar:
        return cast(x, U8) & (2**self.bits - 1)

    def decode(self, code: Scalar) -> Scalar:
        spare = 8 - self.bits
        return cast(code << spare, I8 if self.signed else U8) >> spare


@dataclass(frozen=True)
class SmallFloat:
    """`specials` tells which codes are not numbers.

    "ieee": the top exponent holds infinity and NaNs. "fn": the top code is NaN. "fnuz": NaN takes
    the place of negative zero. "none": every code is a number.
    """

    exponent: int
    mantissa: int
    specials: Literal["ieee", "fn", "fnuz", "none"]

    @property
    def bits(self) -> int:
        return 1 + self.exponent + self.mantissa

    @property
    def _bias(self) -> int:
        return 2 ** (self.exponent - 1) - (self.specials != "fnuz")

    @property
    def _sign(self) -> int:
        return 2 ** (self.exponent + self.mantissa)

    @property
    def _top_code(self) -> int:
        return self._sign - 1 - {"ieee": 2**self.mantissa, "fn": 1}.get(self.specials, 0)

    @property
    def _smallest(self) -> float:
        return 2.0 ** (1 - self._bias - self.mantissa)

    @property
    def largest(self) -> float:
        exponent, fraction = divmod(self._top_code, 2**self.mantissa)
        return (1 + fraction / 2**self.mantissa) * 2.0 ** (exponent - self._bias)

    def round(self, x: Scalar, rounding: Rounding) -> Scalar:
        x = x if x.dtype == F64 else cast(x, F32)
        size = self._round_magnitude(abs(x))
        if self.specials == "none" or (rounding.saturate and self.bits == 8):
            size = apply("min", size, self.largest)
        else:
            beyond = math.inf if self.specials == "ieee" else math.nan
            size = select(size > self.largest, beyond, size)
        result = apply("copysign", size, x)
        if self.specials == "fnuz":
            result = select(equal(size, 0), size, result)
        if self.specials == "none":
            result = select(is_nan(x), apply("copysign", const(0, x.dtype), -x), result)
        return cast(result, F32)

    def _round_magnitude(self, size: Scalar) -> Scalar:
        """Adds and takes away a power of two whose last bit is worth one step of this format."""
        bits = U64 if size.dtype == F64 else U32
        clamped = apply("min", apply("max", size, 2.0 ** (1 - self._bias)), 2 * self.largest)
        power = bitcast(
            bitcast(clamped, bits) & bitcast(const(math.inf, size.dtype), bits), size.dtype
        )
        shift = power * 2.0 ** (np.finfo(size.dtype).nmant - self.mantissa)
        return size + shift - shift

    def encode(self, x: Scalar) -> Scalar:
        size = abs(x)
        normal = (bitcast(size, U32) >> (_MANTISSA - self.mantissa)) - self._rebias
        tiny = size < 2.0 ** (1 - self._bias)
        code = select(tiny, cast(size * (1 / self._smallest), U32), normal)
        if self.specials == "ieee":
            code = select(size > self.largest, self._top_code + 1, code)
        if self.specials != "none":
            quiet = self._top_code + 1 + 2 ** (self.mantissa - 1) * (self.specials == "ieee")
            code = select(is_nan(x), quiet, code)
        return cast(code | (bitcast(x, U32) >> 31) * self._sign, U16 if self.bits > 8 else U8)

    def decode(self, code: Scalar) -> Scalar:
        code = cast(code, U32)
        low = code & (self._sign - 1)
        normal = bitcast((low + self._rebias) << (_MANTISSA - self.mantissa), F32)
        size = select(low < 2**self.mantissa, cast(low, F32) * self._smallest, normal)
        if self.specials in ("ieee", "fn"):
            size = select(low > self._top_code, math.nan, size)
        if self.specials == "ieee":
            size = select(equal(low, self._top_code + 1), math.inf, size)
        value = select(equal(code & self._sign, 0), size, -size)
        if self.specials == "fnuz":
            return select(equal(code, self._sign), math.nan, value)
        return value

    @property
    def _rebias(self) -> int:
        return (_BIAS - self._bias) << self.mantissa


@dataclass(frozen=True)
class BFloat16:
    """The upper half of a float32."""

    bits = 16

    def round(self, x: Scalar, rounding: Rounding) -> Scalar:
        if x.dtype != F32:
            return SmallFloat(8, 7, "ieee").round(cast(x, F64), rounding)
        bits = bitcast(x, U32)
        nearest = bits + 0x7FFF + ((bits >> 16) & 1)
        return bitcast(select(is_nan(x), bits | 0x400000, nearest) & 0xFFFF0000, F32)

    def encode(self, x: Scalar) -> Scalar:
        return cast(bitcast(x, U32) >> 16, U16)

    def decode(self, code: Scalar) -> Scalar:
        return bitcast(cast(code, U32) << 16, F32)


@dataclass(frozen=True)
class PowerOfTwo:
    """float8e8m0: the exponent of a float32, with no sign and no zero."""

    bits = 8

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


Encoding = SmallInteger | SmallFloat | BFloat16 | PowerOfTwo
