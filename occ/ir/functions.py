"""Functions that the graph has no operation for, right for every argument."""

from occ.ir.scalar import Scalar, apply, cast, equal, select


def _is_rounded_up(rest: Scalar, b: Scalar) -> Scalar:
    """Whether a division by `b` that left `rest` gave more than the floor."""
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def remainder(a: Scalar, b: Scalar) -> Scalar:
    """It has the divisor's sign, unless it is zero."""
    rest = apply("rem", a, b)
    return select(_is_rounded_up(rest, b), rest + b, rest)


def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    """Python's `//`. A float quotient is that of the exact values, and not the rounded one."""
    rest = apply("rem", a, b)
    excess = cast(_is_rounded_up(rest, b), a.dtype)
    if a.dtype.kind != "f":
        return a / b - excess
    nearly_whole = (a - rest) / b - excess
    floor = apply("floor", nearly_whole)
    whole = select(nearly_whole - floor > 0.5, floor + 1, floor)
    return select(equal(b, 0), a / b, apply("copysign", whole, a / b))
