"""Rounding a float32 to a small integer by adding a bias, which leaves it in the sum's low bits."""

from occ.ir.scalar import Scalar, bitcast, cast, const, is_op, select
from occ.ir.semantics import F32, I32

BIAS = 1.5 * 2**23  # for magnitudes under 2^22


def biased(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """`x` clamped between two whole numbers, plus the bias. NaN gives `low`."""
    raised = select(low < x, x, low)
    return select(raised < high, raised, high) + BIAS


def parts_of_biased(total: Scalar) -> tuple[Scalar, Scalar, Scalar] | None:
    """What `biased` made it from."""
    if not (is_op(total, "add") and total.args[1] is const(BIAS, F32)):
        return None
    if not (is_op(top := total.args[0], "select") and is_op(top.args[1], "select")):
        return None
    parts = top.args[1].args[1], top.args[1].args[2], top.args[2]
    return parts if biased(*parts) is total else None


def low_bits(total: Scalar, zero: Scalar | int = 0) -> Scalar:
    """An int32 whose low 16 bits are those of the rounded number plus `zero`."""
    return bitcast(total, I32) + cast(zero, I32)
