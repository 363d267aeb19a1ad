"""Conversions between real numbers and their quantised form."""

import numpy as np

from occ.abi.element_types import ElementType
from occ.ir.conversions import to_type
from occ.ir.encodings import Rounding
from occ.ir.rounding import biased, low_bits
from occ.ir.scalar import Scalar, apply, cast, const
from occ.ir.semantics import F32, I32

_SATURATING = Rounding(saturate=True)


def quantized(
    steps: Scalar, zero: Scalar | None, type: ElementType, rounding: Rounding = _SATURATING
) -> Scalar:
    """The nearest value of `type` to `steps + zero`. Integers round before the zero is added."""
    if type.held.kind == "f":
        return to_type(steps if zero is None else steps + cast(zero, steps.dtype), type, rounding)
    low = -(2 ** (type.bits - 1)) if type.held.kind == "i" else 0
    return quantized_between(steps, zero, type.held, low, low + 2**type.bits - 1)


def quantized_between(
    steps: Scalar, zero: Scalar | None, dtype: np.dtype, low: int, high: int
) -> Scalar:
    """For an integer of at most 16 bits. NaN gives `low`."""
    whole = steps if steps.dtype == F32 else cast(apply("roundeven", steps), F32)
    zero = const(0, I32) if zero is None else zero
    total = biased(whole, low - cast(zero, F32), high - cast(zero, F32))
    return cast(low_bits(total, zero), dtype)


def dequantized(code: Scalar, zero: Scalar | None, scale: Scalar) -> Scalar:
    wide = F32 if code.dtype.kind == "f" else I32
    return cast(code if zero is None else cast(code, wide) - cast(zero, wide), F32) * scale
