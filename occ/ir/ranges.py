"""The least and the greatest value that an integer payload can have."""

from collections.abc import Callable

import numpy as np

from occ.ir import index
from occ.ir.scalar import Const, IndexValue, Load, Op, Scalar

Range = tuple[int, int]


def whole_range(dtype: np.dtype) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def value_range(x: Scalar, of_load: Callable[[Load], Range | None] = lambda _: None) -> Range:
    """`of_load` may know more of a tensor than its type says."""
    ranges: dict[Scalar, Range] = {}

    def of(x: Scalar) -> Range:
        if x not in ranges:
            low, high = whole_range(x.dtype)
            found = of_load(x) if isinstance(x, Load) else _unwrapped(x, of)
            ranges[x] = found if found and low <= found[0] and found[1] <= high else (low, high)
        return ranges[x]

    return of(x)


def bits_for(low: int, high: int) -> tuple[int, int]:
    """The narrowest integer that holds the range: its bits, and its least value."""
    if low >= 0:
        return high.bit_length(), 0
    bits = max(max(high, 0).bit_length(), (-low - 1).bit_length()) + 1
    return bits, -(2 ** (bits - 1))


def _unwrapped(x: Scalar, of: Callable[[Scalar], Range]) -> Range | None:
    """The range if nothing overflows, or None if it is unknown."""
    if isinstance(x, Const):
        return int(x.value), int(x.value)
    if isinstance(x, IndexValue):
        return index.bounds(x.indices[0])
    if not isinstance(x, Op) or any(arg.dtype.kind == "f" for arg in x.args):
        return None
    if x.op == "cast":
        return of(x.args[0])
    if len(x.args) == 1:
        return None
    (a, b), (c, d) = map(of, x.args[-2:])
    if x.op in ("select", "when"):
        return min(a, c), max(b, d)
    if x.op in ("add", "sub"):
        return (a + c, b + d) if x.op == "add" else (a - d, b - c)
    if x.op == "mul":
        return min(ends := (a * c, a * d, b * c, b * d)), max(ends)
    if x.op in ("min", "max"):
        pick = min if x.op == "min" else max
        return pick(a, c), pick(b, d)
    if x.op == "and" and c >= 0:
        return 0, min(b, d) if a >= 0 else d
    if min(a, c) < 0:
        return None
    if x.op in ("or", "xor"):
        return 0, 2 ** max(b, d).bit_length() - 1
    if x.op in ("shl", "shr") and d < 8 * x.dtype.itemsize:
        return (a << c, b << d) if x.op == "shl" else (a >> d, b >> c)
    return None
