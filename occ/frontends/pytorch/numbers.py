"""Operations on Python's numbers, which is how a program works with its dynamic sizes."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from occ.ir.functions import floor_divide, remainder
from occ.ir.index import Expr, is_nonnegative
from occ.ir.scalar import Const, Scalar, apply, as_index, as_scalar, cast, equal
from occ.ir.semantics import BOOL, F64, I64
from occ.ops.arithmetic import power, to_whole
from occ.ops.builder import Builder

NUMBER_TYPES = {"!torch.int": I64, "!torch.float": F64, "!torch.bool": BOOL}


def _of_sizes(of_dims: Callable, general: Callable) -> Callable[[Scalar, Scalar], Any]:
    """Keeps a division of sizes in the index algebra."""

    def divide(a: Scalar, b: Scalar) -> Any:
        is_size = a.dtype == I64 and not a.loads and is_nonnegative(as_index(b) - 1)
        return of_dims(as_index(a), as_index(b)) if is_size else general(a, b)

    return divide


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **dict.fromkeys(("Int", "Float", "Bool"), lambda x: x),
    "eq": equal,
    "ne": lambda a, b: ~equal(a, b),
    "div": lambda a, b: cast(a, F64) / cast(b, F64),
    "floordiv": _of_sizes(operator.floordiv, floor_divide),
    "remainder": _of_sizes(operator.mod, remainder),
    "pow": power,
    "sqrt": lambda x: apply("sqrt", cast(x, F64)),
    "max": lambda a, b: apply("max", a, b),
    "min": lambda a, b: apply("min", a, b),
    "floor": partial(to_whole, "floor"),
    "ceil": partial(to_whole, "ceil"),
    "round": partial(to_whole, "roundeven"),
    "__and__": operator.and_,
    "__or__": operator.or_,
    "__not__": operator.invert,
}


def is_number(x: Any) -> bool:
    return isinstance(x, int | float | Expr | Scalar)


def is_float(x: Any) -> bool:
    return isinstance(x, float) or (isinstance(x, Scalar) and x.dtype.kind == "f")


def calculate(name: str, operands: list[Any]) -> Any:
    is_logical = name.startswith("__") and all(
        isinstance(x, bool) or getattr(x, "dtype", None) == BOOL for x in operands
    )
    dtype = BOOL if is_logical else F64 if any(map(is_float, operands)) else I64
    return OPERATIONS[name](*(cast(x, dtype) for x in operands))


def as_number(build: Builder, x: Any, type_name: str) -> Any:
    """`x` as lowerings take it: a Python number if it is known, and else a `Dim` or a `Scalar`."""
    dtype = NUMBER_TYPES.get(type_name) or as_scalar(x, F64 if is_float(x) else I64).dtype
    value = build.known(cast(x, dtype))
    if isinstance(value, Const):
        return value.value.item()
    return build.dim(value) if dtype.kind in "iu" else value
