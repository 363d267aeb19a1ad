"""The operations of the arith and math dialects, in terms of `occ.ir.semantics`."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from occ.ir import index
from occ.ir.arith import SPELLINGS
from occ.ir.encodings import is_nan
from occ.ir.functions import floor_divide
from occ.ir.linalg.types import with_kind
from occ.ir.linalg.values import Unsupported, as_kind, retype
from occ.ir.scalar import (
    Const,
    IndexValue,
    Scalar,
    apply,
    as_index,
    bitcast,
    cast,
    const,
    equal,
    is_op,
    select,
)
from occ.ir.semantics import BOOL, F32, F64, I8

_MAX_UNROLLED_POWER = 4


def alike(*args: Scalar) -> list[Scalar]:
    """Operands whose signedness does not matter, given one. Numbers and casts give way."""
    leader = min(args, key=lambda x: (isinstance(x, Const), is_op(x, "cast", "bitcast")))
    return [retype(x, leader.dtype) for x in args]


def signed(x: Scalar) -> Scalar:
    """A true i1 is -1 to signed operations."""
    return -cast(x, I8) if x.dtype == BOOL else as_kind(x, "i")


def _unsigned(args: Sequence[Scalar]) -> list[Scalar]:
    """Subscripts that cannot be negative stay as they are, and so in the index algebra."""
    if all(_is_natural(x) for x in args):
        return list(args)
    return [as_kind(x, "u") for x in args]


def _is_natural(x: Scalar) -> bool:
    is_dim = isinstance(x, Const | IndexValue) and x.dtype == np.int64
    return is_dim and index.is_nonnegative(as_index(x)) and index.bounds(as_index(x))[1] < 2**63


def _signless(op: str, *args: Scalar) -> Scalar:
    if args[0].dtype == BOOL and op not in ("and", "or", "xor"):
        if op == "shl":
            return args[0]
        op = "and" if op == "mul" else "xor"
    return apply(op, *alike(*args))


def _on_signed(compute: Callable[..., Scalar], *args: Scalar) -> Scalar:
    result = compute(*map(signed, args))
    return _truncate(result, BOOL) if args[0].dtype == BOOL else result


def _on_unsigned(compute: Callable[..., Scalar], *args: Scalar) -> Scalar:
    if args[0].dtype == BOOL:
        return _truncate(compute(*(cast(x, I8) for x in args)), BOOL)
    return compute(*_unsigned(args))


def _ceil_divide(a: Scalar, b: Scalar) -> Scalar:
    rest = apply("rem", a, b)
    return a / b + cast(apply("ne", rest, 0) & equal(rest < 0, b < 0), a.dtype)


def ignoring_nan(op: str, a: Scalar, b: Scalar) -> Scalar:
    return apply(op, select(is_nan(a), b, a), select(is_nan(b), a, b))


def _round_away(x: Scalar) -> Scalar:
    whole = apply("trunc", x)
    return select(abs(x - whole) >= 0.5, whole + apply("copysign", const(1, x.dtype), x), whole)


def _integer_power(x: Scalar, n: Scalar) -> Scalar:
    n = signed(n)
    if isinstance(n, Const) and abs(int(n.value)) <= _MAX_UNROLLED_POWER:
        power: Scalar = reduce(operator.mul, [x] * abs(int(n.value)), const(1, x.dtype))
        return 1 / power if n.value < 0 else power
    # A large exponent may not keep its parity as a float.
    power = apply("powf", abs(x), cast(n, x.dtype))
    return select(equal(n & 1, 0), power, apply("copysign", power, x))


def _in_double(formula: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    """For a formula that gives exact cases, such as cbrt(8), only with digits to spare."""

    def compute(x: Scalar) -> Scalar:
        if x.dtype != F32:
            raise Unsupported
        return cast(formula(cast(x, F64)), F32)

    return compute


def _spelt(op: str, column: int) -> Callable[..., Scalar]:
    compute = partial(apply, op)
    if column == 0:
        return compute
    if SPELLINGS[op][1] == SPELLINGS[op][2]:
        return partial(_signless, op)
    return partial(_on_signed if column == 1 else _on_unsigned, compute)


# From the operands to the result.
OPERATIONS: dict[str, Callable[..., Scalar]] = {
    name: _spelt(op, column)
    for op, names in SPELLINGS.items()
    for column, name in enumerate(names)
    if name
} | {
    "arith.select": lambda condition, a, b: select(condition, *alike(a, b)),
    "arith.floordivsi": partial(_on_signed, floor_divide),
    "arith.ceildivsi": partial(_on_signed, _ceil_divide),
    "arith.ceildivui": partial(_on_unsigned, _ceil_divide),
    "arith.maxnumf": partial(ignoring_nan, "max"),
    "arith.minnumf": partial(ignoring_nan, "min"),
    "math.cbrt": _in_double(lambda x: apply("copysign", apply("powf", abs(x), 1 / 3), x)),
    "math.clampf": lambda x, low, high: apply("max", apply("min", x, high), low),
    "math.exp2": lambda x: apply("powf", 2, x),
    "math.fpowi": _integer_power,
    "math.isfinite": lambda x: abs(x) < math.inf,
    "math.isinf": lambda x: equal(abs(x), math.inf),
    "math.isnan": is_nan,
    "math.isnormal": lambda x: (abs(x) < math.inf) & (abs(x) >= float(np.finfo(x.dtype).tiny)),
    "math.round": _round_away,
    "math.rsqrt": lambda x: 1 / apply("sqrt", x),
}


def _truncate(x: Scalar, dtype: np.dtype) -> Scalar:
    return cast(x & 1 if dtype == BOOL else x, dtype)


def _from_signed(x: Scalar, dtype: np.dtype) -> Scalar:
    return _truncate(signed(x), dtype)


def _from_unsigned(x: Scalar, dtype: np.dtype) -> Scalar:
    return _truncate(as_kind(x, "u"), dtype)


# From the operand and the result's type to the result.
CONVERSIONS: dict[str, Callable[[Scalar, np.dtype], Scalar]] = {
    "arith.bitcast": bitcast,
    "arith.extf": cast,
    "arith.extsi": _from_signed,
    "arith.extui": _from_unsigned,
    "arith.fptosi": lambda x, dtype: cast(apply("trunc", x) if dtype == BOOL else x, dtype),
    "arith.fptoui": lambda x, dtype: cast(
        apply("trunc", x) if dtype == BOOL else x, with_kind(dtype, "u")
    ),
    "arith.index_cast": _from_signed,
    "arith.index_castui": _from_unsigned,
    "arith.sitofp": _from_signed,
    "arith.truncf": cast,
    "arith.trunci": _truncate,
    "arith.uitofp": _from_unsigned,
}

# By the number of the predicate. An unordered one is the negation of an ordered one.
_ORDERED: tuple[Callable[[Scalar, Scalar], Scalar], ...] = (
    lambda a, b: const(False, BOOL),
    equal,
    operator.gt,
    operator.ge,
    operator.lt,
    operator.le,
    lambda a, b: (a < b) | (b < a),
    lambda a, b: equal(a, a) & equal(b, b),
)
_UNORDERED_UNEQUAL = 13
_NEGATIONS = {8: 6, 9: 5, 10: 4, 11: 3, 12: 2, 14: 7, 15: 0}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)


def compare_floats(predicate: int, a: Scalar, b: Scalar) -> Scalar:
    if predicate == _UNORDERED_UNEQUAL:
        return apply("ne", a, b)
    if predicate in _NEGATIONS:
        return ~_ORDERED[_NEGATIONS[predicate]](a, b)
    return _ORDERED[predicate](a, b)


def compare_integers(predicate: int, a: Scalar, b: Scalar) -> Scalar:
    """The predicates are eq and ne, the four signed orderings, and the four unsigned ones."""
    if predicate < 2:
        return apply(("eq", "ne")[predicate], *alike(a, b))
    operands = [signed(a), signed(b)] if predicate < 6 else _unsigned([a, b])
    return _ORDERINGS[(predicate - 2) % 4](*operands)
