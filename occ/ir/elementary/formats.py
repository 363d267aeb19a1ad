"""The layout of a float32 and of a float64, and constants to more bits than either has."""

from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

import numpy as np

from occ.ir.scalar import Scalar, bitcast
from occ.ir.semantics import F32, I32, I64, U32, U64

LN2, LN10 = (Fraction(Context(prec=50).ln(number)) for number in (2, 10))
TWO_OVER_PI = Fraction(0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9458EAF7, 2**230)


@dataclass(frozen=True)
class Format:
    dtype: np.dtype
    signed: np.dtype
    unsigned: np.dtype
    mantissa_bits: int
    bias: int

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, and leaves that integer in the low bits."""
        return 1.5 * 2**self.mantissa_bits

    def power_of_two(self, biased: Scalar) -> Scalar:
        return bitcast(biased << self.mantissa_bits, self.dtype)


SINGLE, DOUBLE = Format(F32, I32, U32, 23, 127), Format(np.dtype(np.float64), I64, U64, 52, 1023)


def format_of(x: Scalar) -> Format:
    return SINGLE if x.dtype == F32 else DOUBLE


def split(number: Fraction, bits: int, count: int) -> list[float]:
    """Terms that add up to the number. All but the last have only `bits` more after the point."""
    terms: list[Fraction] = []
    for place in range(bits, bits * count, bits):
        terms.append(Fraction(round((number - sum(terms)) * 2**place), 2**place))
    return [*map(float, terms), float(number - sum(terms))]
