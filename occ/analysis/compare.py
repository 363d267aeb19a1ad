"""How far one array is from the one that it should equal."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

_FLOAT_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Difference:
    name: str
    error: float  # the largest deviation, over the reference's largest magnitude
    tolerance: float
    detail: str

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def compare(name: str, got: np.ndarray, want: np.ndarray, tolerance: float | None) -> Difference:
    """NaNs and infinities must be the same ones in the same places."""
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
        least = 0 if _is_float(got.dtype) else 1
        gaps = np.where(differs, np.maximum(np.abs(a - b), least), 0)
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
    worst = np.unravel_index(gaps.argmax(), gaps.shape)
    scale = np.abs(b[np.isfinite(b)]).max(initial=0) or 1
    detail = f"{got[worst]!s} at {list(map(int, worst))}, expected {want[worst]!s}"
    return Difference(name, float(gaps[worst] / scale), tolerance, detail)


def _default_tolerance(dtype: np.dtype) -> float:
    if not _is_float(dtype):
        return 0.0
    return max(_FLOAT_TOLERANCE, 2 * float(ml_dtypes.finfo(dtype).eps))


def _is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name
