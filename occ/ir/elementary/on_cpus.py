"""Chooses a CPU's formula for each function. It has float64, branches and the C library."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from occ.ir.elementary import FUNCTIONS, powers, trigonometry
from occ.ir.scalar import Scalar, apply, cast, equal, select
from occ.ir.semantics import F32, F64

Function = Callable[..., Scalar]


@dataclass(frozen=True)
class Formula:
    """`usual`, for the operands of which `is_usual` holds, if that is given."""

    usual: Function
    is_usual: Function | None = None
    otherwise: Function | None = None  # or the C library's


def _square_or_cube(x: Scalar, y: Scalar) -> Scalar:
    return select(equal(y, 2.0), x * x, x * x * x)


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    """Exact while the quotient and a float32 together fit in a float64."""
    a, b = cast(x, F64), cast(y, F64)
    return apply("copysign", cast(a - apply("trunc", a / b) * b, F32), x)


def _has_short_quotient(x: Scalar, y: Scalar) -> Scalar:
    return (abs(x) < abs(y) * 2.0**27) & (abs(y) < math.inf)


def formula_of(op: str, dtype: np.dtype) -> Formula | None:
    """None for a function that is left to the C library."""
    if op in ("sin", "cos", "tan"):
        usual = partial(FUNCTIONS[op], turns=trigonometry.moderate_turns)
        return Formula(usual, lambda x: abs(x) < trigonometry.MAX_MODERATE_ANGLE)
    if op == "powf":
        general = powers.powf_through_float64 if dtype == F32 else powers.powf
        return Formula(_square_or_cube, lambda _, y: equal(y, 2.0) | equal(y, 3.0), general)
    if op == "fmod" and dtype == F32:
        return Formula(_remainder, _has_short_quotient)
    return Formula(FUNCTIONS[op]) if op in FUNCTIONS and (op, dtype) != ("erf", F64) else None
