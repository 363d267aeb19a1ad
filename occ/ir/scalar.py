"""Payloads: the expression that gives one element of a tensor.

Scalars are interned and simplified as they are made, so `is` compares structure. Arithmetic
operators take Python numbers and `Dim`s on either side. Operands must share a type; `==` is
identity, and `equal` compares values.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from occ.ir import index
from occ.ir.index import Atom, Dim, Expr, Lookup, Shape
from occ.ir.semantics import BOOL, COMPARISONS, I64, apply_exact, is_exact

_interned: WeakValueDictionary[tuple, Any] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Tensor:
    """A dense, row-major value. Subscripting it gives a payload's read of one element."""

    dtype: np.dtype
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return index.product(self.shape)

    def __getitem__(self, subscripts: Dim | Scalar | Sequence[Dim | Scalar]) -> Load:
        listed = subscripts if isinstance(subscripts, Sequence) else (subscripts,)
        pairs = zip(listed, self.shape, strict=True)
        indices = tuple(0 if extent == 1 else as_index(i) for i, extent in pairs)
        return Load._intern((self, indices), self.dtype, tensor=self, indices=indices)


def _operator(op: str, swap: bool = False) -> Any:
    return lambda self, other: apply(op, other, self) if swap else apply(op, self, other)


class Scalar:
    dtype: np.dtype
    args: tuple[Scalar, ...] = ()
    indices: Shape = ()

    @classmethod
    def _intern(cls, key: tuple, dtype: np.dtype, **fields: Any) -> Any:
        key = (cls, dtype, *key)
        if (scalar := _interned.get(key)) is None:
            scalar = _interned[key] = cls()
            scalar.__dict__.update(fields, dtype=dtype)
        return scalar

    @cached_property
    def children(self) -> tuple[Scalar, ...]:
        """The operands, and the scalars that the subscripts are looked up from."""
        return self.args + tuple(x for i in self.indices if isinstance(i, Expr) for x in i.lookups)

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        parts = [arg.leaves for arg in self.args] + [index.leaves(i) for i in self.indices]
        return frozenset().union(*parts)

    @cached_property
    def loads(self) -> tuple[Load, ...]:
        below = dict.fromkeys(load for child in self.children for load in child.loads)
        return (*below, self) if isinstance(self, Load) else tuple(below)

    @cached_property
    def digest(self) -> int:
        name = zlib.crc32(str(getattr(self, "op", getattr(self, "value", ""))).encode())
        return hash((name, *(a.digest for a in self.args), *map(index.digest, self.indices)))

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __and__, __rand__ = _operator("and"), _operator("and", swap=True)
    __or__, __ror__ = _operator("or"), _operator("or", swap=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swap=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swap=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __array_ufunc__ = None

    def __neg__(self) -> Scalar:
        return apply("neg", self) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Scalar:
        return apply("abs", self) if self.dtype.kind in "fi" else self

    def __invert__(self) -> Scalar:
        return self ^ const(~np.zeros((), self.dtype), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is known only at run time")


Operand: TypeAlias = Scalar | Expr | int | float


class Const(Scalar):
    value: np.ndarray

    def __repr__(self) -> str:
        return str(self.value)


class IndexValue(Scalar):
    """A size or subscript, as an int64."""

    def __repr__(self) -> str:
        return f"({self.indices[0]})"


class Load(Scalar):
    tensor: Tensor

    @cached_property
    def offset(self) -> Dim:
        return index.flatten(self.indices, self.tensor.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.tensor.shape)}{list(self.indices)}"


class Op(Scalar):
    """An operation of `occ.ir.semantics`."""

    op: str

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})"


def walk(*roots: Scalar, branches: bool = True) -> Iterator[Scalar]:
    """Each distinct scalar under `roots` once, operands before their users.

    Without `branches`, it stays out of the sides of a `when`.
    """
    seen: set[Scalar] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        scalar, expanded = stack.pop()
        if expanded:
            yield scalar
        elif scalar not in seen:
            seen.add(scalar)
            children = scalar.children if branches or not is_op(scalar, "when") else scalar.args[:1]
            stack += [(scalar, True), *((child, False) for child in reversed(children))]


def is_op(scalar: Scalar, *ops: str) -> bool:
    return isinstance(scalar, Op) and scalar.op in ops


def const(value: Any, dtype: np.dtype) -> Const:
    with np.errstate(over="ignore"):
        array = np.asarray(value).astype(dtype)
    return Const._intern((array.tobytes(),), dtype, value=array)


def from_index(x: Dim) -> Scalar:
    if not isinstance(x, Expr):
        return const((x + 2**63) % 2**64 - 2**63, I64)
    return x.value if isinstance(x, Lookup) else IndexValue._intern((x,), I64, indices=(x,))


def as_index(x: Dim | Scalar) -> Dim:
    if not isinstance(x, Scalar):
        return x if isinstance(x, Expr) else int(x)
    x = cast(x, I64)
    return _dim_of(x) if _is_dim(x) else Lookup.of(x)


def as_scalar(x: Operand, dtype: np.dtype = I64) -> Scalar:
    """`x` itself if it is a scalar already; otherwise that number as a `dtype`."""
    if isinstance(x, Scalar):
        return x
    return cast(from_index(x), dtype) if isinstance(x, Expr) else const(x, dtype)


def cast(x: Operand, dtype: np.dtype) -> Scalar:
    x = as_scalar(x, dtype)
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return apply("ne", x, 0)
    if is_op(x, "cast") and (source := x.args[0]).dtype == dtype and _fits(source, x.dtype):
        return source
    return _make("cast", dtype, (x,))


def _fits(x: Scalar, dtype: np.dtype) -> bool:
    """Whether `dtype` provably holds every value that `x` can have."""
    if isinstance(x, IndexValue) and dtype.kind in "iu":
        low, high = index.bounds(x.indices[0])
        return np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max
    return x.dtype.kind == dtype.kind and x.dtype.itemsize < dtype.itemsize


def bitcast(x: Scalar, dtype: np.dtype) -> Scalar:
    if "f" not in (x.dtype.kind, dtype.kind) or x.dtype == dtype:
        return cast(x, dtype)
    return _make("bitcast", dtype, (x,))


def apply(op: str, *operands: Operand) -> Scalar:
    """Applies an operation of `occ.ir.semantics` whose operands all have one type."""
    args = _unify(operands)
    if args[0].dtype == BOOL:
        op = {"max": "or", "add": "or", "min": "and", "mul": "and"}.get(op, op)
    if op in ("add", "mul", "max", "min", "and", "or", "xor") and isinstance(args[0], Const):
        args = args[::-1]
    if len(args) == 2 and (simpler := _simplify(op, *args)) is not None:
        return simpler
    return _make(op, BOOL if op in COMPARISONS else args[0].dtype, args)


def equal(a: Operand, b: Operand) -> Scalar:
    return apply("eq", a, b)


def less(a: Operand, b: Operand) -> Scalar:
    """`a < b`, for when neither side need be a scalar."""
    return apply("lt", a, b)


def within(i: Dim | Scalar, extent: Dim) -> Scalar:
    return apply("le", 0, as_index(i)) & less(as_index(i), extent)


def all_of(conditions: Sequence[Scalar]) -> Scalar:
    return reduce(lambda a, b: a & b, conditions, const(True, BOOL))


def select(condition: Scalar, a: Operand, b: Operand) -> Scalar:
    """`a` where the condition holds, else `b`. Both are evaluated."""
    return choice("select", condition, a, b)


def when(condition: Scalar, a: Operand, b: Operand) -> Scalar:
    """Like `select`, but the side not chosen reads nothing, so it may be out of range."""
    return choice("when", condition, a, b)


def choice(op: str, condition: Scalar, a: Operand, b: Operand) -> Scalar:
    a, b = _unify((a, b))
    if isinstance(condition, Const) or a is b:
        return b if isinstance(condition, Const) and not condition.value else a
    return _make(op if a.loads or b.loads else "select", a.dtype, (condition, a, b))


def _unify(operands: Sequence[Operand]) -> tuple[Scalar, ...]:
    dtypes = {x.dtype for x in operands if isinstance(x, Scalar)} or {I64}
    if len(dtypes) > 1:
        raise TypeError(f"operands differ in type: {' and '.join(sorted(map(str, dtypes)))}")
    (dtype,) = dtypes
    return tuple(as_scalar(x, dtype) for x in operands)


def _make(op: str, dtype: np.dtype, args: tuple[Scalar, ...]) -> Scalar:
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if len(values) == len(args) and is_exact(op):
        return const(apply_exact(op, dtype, *values), dtype)
    return Op._intern((op, args), dtype, op=op, args=args)


def _is_dim(x: Scalar) -> bool:
    return isinstance(x, Const | IndexValue) and x.dtype == I64


def _dim_of(x: Scalar) -> Dim:
    return int(x.value) if isinstance(x, Const) else x.indices[0]


def _simplify(op: str, a: Scalar, b: Scalar) -> Scalar | None:
    if isinstance(a, Const) and isinstance(b, Const):
        return None
    if _is_dim(a) and _is_dim(b):
        return _simplify_dims(op, _dim_of(a), _dim_of(b))
    if a is b and op in ("and", "or", "max", "min"):
        return a
    if not isinstance(b, Const):
        return None
    if a.dtype == BOOL and op in ("and", "or"):
        return a if bool(b.value) == (op == "and") else b
    if (op in ("mul", "div") and b.value == 1) or (op == "max" and b.value == -np.inf):
        return a
    if a.dtype.kind != "f" and op in ("add", "sub", "or", "xor", "shl", "shr") and b.value == 0:
        return a
    return None


@lru_cache(maxsize=1 << 12)
def _simplify_dims(op: str, a: Dim, b: Dim) -> Scalar | None:
    """Keeps shape arithmetic in the index algebra, where equal sizes can be recognised."""
    proved = index.is_nonnegative
    if op in ("add", "sub", "mul"):
        exact = a * b if op == "mul" else a + b if op == "add" else a - b
        wraps = any(atoms and abs(factor) > index.MAX_SIZE for atoms, factor in index.terms(exact))
        return None if wraps else from_index(exact)
    if op in ("min", "max"):
        return from_index(index.minimum(a, b) if op == "min" else index.maximum(a, b))
    if op in ("div", "rem") and proved(a) and proved(b - 1):
        return from_index(a // b if op == "div" else a % b)
    if op in ("lt", "le"):
        slack = b - a - (op == "lt")
        if proved(slack) or proved(-slack - 1):
            return const(proved(slack), BOOL)
    if op in ("eq", "ne") and (a == b or proved(a - b - 1) or proved(b - a - 1)):
        return const((a == b) == (op == "eq"), BOOL)
    return None
