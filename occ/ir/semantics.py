"""What each scalar operation means, in NumPy.

Generated code gives these same bits for every operation in `EXACT`, so those may be folded. No
operation traps: an integer divided by zero is 0, shifts take their count modulo the width, and a
float converts to an integer by saturating, with NaN as 0.
"""

from collections.abc import Callable

import numpy as np

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
DTYPES = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)

COMPARISONS = ("lt", "le", "eq", "ne")
COMBINERS = ("add", "mul", "max", "min", "and", "or")

# Rounded differently by NumPy, so never folded with it. Each is named as in MLIR's math dialect.
INEXACT = frozenset(
    "acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 fma log log10 log1p log2"  # noqa: SIM905
    " powf sin sinh tan tanh".split()
)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


EXACT: dict[str, Callable] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "max": lambda a, b: np.where((a < b) | (b != b), b, a),
    "min": lambda a, b: np.where((b < a) | (b != b), b, a),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": lambda a, b: a << (b & (8 * a.itemsize - 1)),
    "shr": lambda a, b: a >> (b & (8 * a.itemsize - 1)),
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "select": np.where,
    "when": np.where,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "copysign": np.copysign,
}


def is_exact(op: str) -> bool:
    return op not in INEXACT


def apply_exact(op: str, dtype: np.dtype, *args: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        if op == "bitcast":
            return args[0].view(dtype)
        if op != "cast":
            return np.asarray(EXACT[op](*args), dtype)
        (x,) = args
        if x.dtype.kind != "f" or dtype.kind not in "iu":
            return x.astype(dtype)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        inside = np.where(x != x, 0, np.maximum(x, low)).astype(dtype)
        return np.where(x >= float(high + 1), dtype.type(high), inside)


def identity(combiner: str, dtype: np.dtype) -> float | int:
    """What a reduction over nothing gives."""
    if combiner in ("add", "or", "mul"):
        return int(combiner == "mul")
    if dtype.kind == "f":
        return -np.inf if combiner == "max" else np.inf
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"max": low, "min": high, "and": -1 if dtype.kind == "i" else high}[combiner]
