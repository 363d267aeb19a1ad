"""How far one array is from the one that it should equal."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

_FLOAT_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Difference:
    name: str
    error: float  # the largest of the elements' deviations, each over its scale
    tolerance: float
    detail: str

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def compare(
    name: str,
    got: np.ndarray,
    want: np.ndarray,
    tolerance: float | None,
    terms: np.ndarray | float = math.inf,
) -> Difference:
    """NaNs and infinities must be the same ones in the same places.

    An element's scale is its own magnitude or, if larger, that of the `terms` that make it up. It
    is at most the largest magnitude in `want`, which is what it is when the terms are unknown.
    """
    if tolerance is None:
        tolerance = _default_tolerance(got.dtype)
    if got.shape != want.shape:
        return Difference(name, math.inf, tolerance, f"shape {got.shape}, expected {want.shape}")
    with np.errstate(all="ignore"):
        differs = (got != want) & ((got == got) | (want == want))
        if not differs.any():
            return Difference(name, 0.0, tolerance, "")
        a, b = got.astype(np.float64), want.astype(np.float64)
        # Integers beyond 2**53 may differ and still convert to the same float.
        least = 0 if is_float(got.dtype) else 1
        gaps = np.where(differs, np.maximum(np.abs(a - b), least), 0)
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
        errors = np.where(differs, gaps / _scales(b, terms, got.dtype), 0)
    worst = np.unravel_index(errors.argmax(), errors.shape)
    detail = f"{got[worst]!s} at {list(map(int, worst))}, expected {want[worst]!s}"
    return Difference(name, float(errors[worst]), tolerance, detail)


def _scales(want: np.ndarray, terms: np.ndarray | float, dtype: np.dtype) -> np.ndarray | float:
    magnitudes = np.where(np.isfinite(want), np.abs(want), 0)
    largest = magnitudes.max(initial=0)
    if not is_float(dtype):
        return largest or 1
    scales = np.maximum(magnitudes, terms)
    scales = np.minimum(scales, largest) if largest else np.where(np.isinf(scales), 0, scales)
    # Below the least normal number, results are only so exact, and may have been flushed to zero.
    least = float(ml_dtypes.finfo(dtype).smallest_normal)
    return np.maximum(scales, least if dtype.itemsize < 4 else least / _FLOAT_TOLERANCE)


def _default_tolerance(dtype: np.dtype) -> float:
    if not is_float(dtype):
        return 0.0
    return max(_FLOAT_TOLERANCE, 2 * float(ml_dtypes.finfo(dtype).eps))


def is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name
