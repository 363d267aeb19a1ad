"""The algebra of sizes and subscripts: integer polynomials in normal form.

A `Dim` is a plain `int` whenever its value is known. Expressions are interned, so two that
simplify alike are the same object and `==` is a proof of equality. There is no remainder atom:
`x % d` is `x - d * (x // d)`, so a subscript split by a reshape cancels back into one piece as
soon as it is multiplied by the strides.

A quotient is the true one only where its divisor is positive. A subscript is evaluated only inside
its loops, where the sizes that divide it cannot be 0. A size is evaluated anywhere, so its divisors
are raised to 1 unless they are proved positive, and what is proved of it holds at size 0 too.
"""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

Scalar: TypeAlias = Any  # a payload, which `occ.ir.scalar` builds on this module

INT64_MAX = 2**63 - 1
MAX_SIZE = 2**48
_PROOF_DEPTH = 10

_interned: WeakValueDictionary[tuple, Any] = WeakValueDictionary()
# Code generation asks the same questions at each point of a tile.
_recent = lru_cache(maxsize=1 << 14)


class Expr:
    """A sum of products of atoms."""

    terms: tuple[tuple[Monomial, int], ...]

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    @cached_property
    def all_atoms(self) -> tuple[Atom, ...]:
        found: dict[Atom, None] = {}
        for atom in self.atoms:
            inner = (*all_atoms(atom.left), *all_atoms(atom.right)) if type(atom) is Binary else ()
            found.update(dict.fromkeys((atom, *inner)))
        return tuple(found)

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        """The loop variables and symbols that the value depends on."""
        return frozenset().union(*(atom.leaves for atom in self.atoms))

    @cached_property
    def lookups(self) -> tuple[Scalar, ...]:
        """The scalars that the value is read from."""
        return tuple(atom.value for atom in self.all_atoms if isinstance(atom, Lookup))

    @cached_property
    def bounds(self) -> tuple[int, int]:
        low = high = 0
        for monomial, factor in self.terms:
            ends = [factor]
            for atom in monomial:
                ends = [a * b for a in (min(ends), max(ends)) for b in atom.bounds]
            low, high = low + min(ends), high + max(ends)
        return low, high

    @cached_property
    def digest(self) -> int:
        """Orders expressions alike in every process, which keeps the output reproducible."""
        return hash(tuple((tuple(a.order for a in m), factor) for m, factor in self.terms))

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int):
            return total((self, other)) if isinstance(other, Expr) else NotImplemented
        if other == 0:
            return self
        # The constant comes last, so the terms stay in order.
        last, number = self.terms[-1]
        rest, number = (self.terms, other) if last else (self.terms[:-1], number + other)
        return _of_terms((*rest, ((), number)) if number else rest)

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return _of_terms(tuple((monomial, f * other) for monomial, f in self.terms))
        if not isinstance(other, Expr):
            return NotImplemented
        product: dict[Monomial, int] = {}
        for left, a in self.terms:
            for right, b in other.terms:
                monomial = tuple(sorted(left + right, key=_atom_order))
                product[monomial] = product.get(monomial, 0) + a * b
        return _normal(product)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is known only at run time")

    def __repr__(self) -> str:
        def term(monomial: Monomial, factor: int) -> str:
            factors = [] if abs(factor) == 1 and monomial else [abs(factor)]
            return ("- " if factor < 0 else "+ ") + "*".join(map(str, [*factors, *monomial]))

        return " ".join(term(*item) for item in self.terms).removeprefix("+ ")


class Atom(Expr):
    """A factor that the algebra does not look inside."""

    order: tuple[int, int]

    @classmethod
    def _intern(cls, order: tuple[int, int], **fields: Any) -> Any:
        key = (cls, *fields.values())
        if (atom := _interned.get(key)) is None:
            atom = _interned[key] = cls()
            atom.__dict__.update(fields, order=order, terms=(((atom,), 1),))
        return atom


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]
Monomial: TypeAlias = tuple[Atom, ...]


class Var(Atom):
    """A loop variable, running from 0 to `extent` - 1. Make one with `var`."""

    position: int
    extent: Dim

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        return frozenset([self])

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return 0, max(bounds(self.extent)[1] - 1, 0)

    def __repr__(self) -> str:
        return f"i{self.position}"


class Symbol(Atom):
    """An integer known only at run time: a size, unless it is `signed`. Make one with `symbol`."""

    name: str
    signed: bool

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        return frozenset([self])

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return (-INT64_MAX - 1, INT64_MAX) if self.signed else (0, MAX_SIZE)

    def __repr__(self) -> str:
        return self.name


class Binary(Atom):
    """`floordiv`, `min` or `max` of two expressions."""

    op: str
    left: Dim
    right: Dim

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        return leaves(self.left) | leaves(self.right)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        (a, b), (c, d) = bounds(self.left), bounds(self.right)
        a = max(a, 0) if is_nonnegative(self.left) else a
        if self.op == "floordiv":
            ends = [x // max(y, 1) for x in (a, b) for y in (c, d)]
            return min(ends), max(ends)
        c = max(c, 0) if is_nonnegative(self.right) else c
        pick = min if self.op == "min" else max
        return pick(a, c), pick(b, d)

    def __repr__(self) -> str:
        return f"{self.op}({self.left}, {self.right})"


class Lookup(Atom):
    """An integer computed from tensor elements, as in a gather. Make one with `scalar.as_index`."""

    value: Scalar

    @staticmethod
    def of(value: Scalar) -> Lookup:
        return Lookup._intern((3, value.digest), value=value)

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        return self.value.leaves

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return -INT64_MAX - 1, INT64_MAX

    def __repr__(self) -> str:
        return f"[{self.value}]"


def var(position: int, extent: Dim) -> Dim:
    return 0 if extent == 1 else Var._intern((0, position), position=position, extent=extent)


def loop_vars(extents: Sequence[Dim], first: int = 0) -> Shape:
    return tuple(var(position, extent) for position, extent in enumerate(extents, first))


def symbol(name: str, signed: bool = False) -> Symbol:
    return Symbol._intern((1, zlib.crc32(name.encode())), name=name, signed=signed)


def terms(x: Dim) -> tuple[tuple[Monomial, int], ...]:
    return x.terms if isinstance(x, Expr) else (((), x),) if x else ()


def leaves(x: Dim) -> frozenset[Atom]:
    return x.leaves if isinstance(x, Expr) else frozenset()


def bounds(x: Dim) -> tuple[int, int]:
    return x.bounds if isinstance(x, Expr) else (x, x)


def digest(x: Dim) -> int:
    return x.digest if isinstance(x, Expr) else x


def all_atoms(x: Dim) -> tuple[Atom, ...]:
    """The atoms of `x`, and those inside its divisions, minima and maxima, each once."""
    return x.all_atoms if isinstance(x, Expr) else ()


def is_size(x: Dim) -> bool:
    """Whether `x` depends on symbols alone."""
    return not any(isinstance(atom, Var | Lookup) for atom in all_atoms(x))


def total(parts: Sequence[Dim]) -> Dim:
    unknown = [part for part in parts if isinstance(part, Expr)]
    if len(unknown) < 2:
        return sum(parts)
    summed: dict[Monomial, int] = {}
    for part in parts:
        for monomial, factor in terms(part):
            summed[monomial] = summed.get(monomial, 0) + factor
    return _normal(summed)


def product(parts: Sequence[Dim]) -> Dim:
    return math.prod(parts)


def ceildiv(x: Dim, divisor: Dim) -> Dim:
    return (x + divisor - 1) // divisor


def common_factor(x: Dim, number: int) -> int:
    """The largest factor of the number that is sure to divide `x`."""
    return math.gcd(number, *(factor for _, factor in terms(x)))


def minimum(a: Dim, b: Dim) -> Dim:
    return _extreme("min", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    return _extreme("max", a, b)


@_recent
def coefficient(x: Dim, atom: Dim) -> Dim | None:
    """How much `x` grows with each step of `atom`, or None where it is not linear in it."""
    found: dict[Monomial, int] = {}
    for monomial, factor in terms(x):
        others = tuple(a for a in monomial if a is not atom)
        if len(monomial) - len(others) > 1 or any(atom in a.leaves for a in others):
            return None
        if len(others) < len(monomial):
            found[others] = factor
    return _normal(found)


@_recent
def is_nonnegative(x: Dim, depth: int = _PROOF_DEPTH) -> bool:
    """True when `x >= 0` can be proved. Each step trades one atom for its extreme values."""
    low, high = bounds(x)
    if low >= 0 or high < 0 or depth == 0 or not isinstance(x, Expr):
        return low >= 0
    # Outer atoms go first, as they bring out more of the variables inside them.
    for atom in sorted(x.atoms, key=lambda a: -len(a.all_atoms)):
        slope = coefficient(x, atom)
        if slope is None or not isinstance(atom, Var | Binary):
            continue
        rest, falling = x - slope * atom, bounds(slope)[1] <= 0
        if isinstance(atom, Var):
            cases = [rest + slope * (_if_positive(atom.extent) - 1)] + ([] if falling else [rest])
        elif atom.op != "floordiv":
            cases = [rest + slope * side for side in (atom.left, atom.right)]
            if (falling if atom.op == "min" else bounds(slope)[0] >= 0) and any(
                is_nonnegative(case, depth - 1) for case in cases
            ):
                return True
        else:
            # d * (n // d) is n less a remainder below d; an integer above -1 is not negative.
            n, d = atom.left, atom.right
            share, spare = _divide(slope, d)
            if spare != 0:
                rest, share = rest * d + (d - 1), slope
            cases = [rest + share * n] + ([] if falling else [rest + share * (n - d + 1)])
        return all(is_nonnegative(case, depth - 1) for case in cases)
    return False


def is_within(x: Dim, extent: Dim) -> bool:
    if isinstance(x, Var) and x.extent == extent:
        return True
    return is_nonnegative(x) and is_nonnegative(extent - 1 - x)


def strides(shape: Sequence[Dim]) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def flatten(indices: Sequence[Dim], shape: Sequence[Dim]) -> Dim:
    """The row-major offset of an element."""
    return total([index * stride for index, stride in zip(indices, strides(shape), strict=True)])


def points(shape: Sequence[Dim]) -> list[tuple[int, ...]]:
    """The subscripts of every element of a shape that is known."""
    return list(itertools.product(*(range(bounds(extent)[1]) for extent in shape)))


def unflatten(offset: Dim, shape: Sequence[Dim]) -> Shape:
    """The subscripts of the element at a row-major offset."""
    if 0 in shape:
        return (0,) * len(shape)
    indices: list[Dim] = []
    outer: Dim = 0
    for extent, stride in zip(shape, strides(shape)):
        inner = outer if extent == 1 else offset // stride
        indices.append(inner - outer * extent)
        outer = inner
    return tuple(indices)


_atom_order = attrgetter("order")


def _term_order(term: tuple[Monomial, int]) -> tuple:
    return -len(term[0]), *map(_atom_order, term[0])


def _normal(summed: dict[Monomial, int]) -> Dim:
    kept = [term for term in summed.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=_term_order)
    return _of_terms(tuple(kept)) if kept else 0


@_recent
def _of_terms(ordered: tuple[tuple[Monomial, int], ...]) -> Dim:
    monomial, factor = ordered[0]
    if not monomial:
        return factor
    if factor == 1 == len(monomial) == len(ordered):
        return monomial[0]
    if (expr := _interned.get(ordered)) is None:
        expr = _interned[ordered] = Expr()
        expr.terms = ordered
    return expr


def _binary(op: str, left: Dim, right: Dim) -> Binary:
    order = (2, hash((zlib.crc32(op.encode()), digest(left), digest(right))))
    return Binary._intern(order, op=op, left=left, right=right)


def _if_positive(x: Dim) -> Dim:
    """A simpler form of `x`, for where it is known to be positive, as a loop's extent is in it."""
    return x.left if isinstance(x, Binary) and x.op == "max" and x.right == 0 else x


def _extreme(op: str, a: Dim, b: Dim) -> Dim:
    if is_nonnegative(b - a):
        return a if op == "min" else b
    if is_nonnegative(a - b):
        return b if op == "min" else a
    a, b = sorted((a, b), key=lambda x: (isinstance(x, int), digest(x)))
    inner = a - (shift := _constant_term(a))
    if isinstance(inner, Binary) and inner.op == op and type(inner.right) is type(b) is int:
        return _extreme(op, inner.left + shift, _extreme(op, inner.right + shift, b))
    return _binary(op, a, b)


def _constant_term(x: Dim) -> int:
    return dict(terms(x)).get((), 0)


def _divide(x: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """Long division of polynomials: `x == quotient * divisor + rest`."""
    (leading, scale), *lower = terms(divisor)
    quotient: dict[Monomial, int] = {}
    for monomial, factor in terms(x):
        others = list(monomial)
        for atom in leading:
            if atom in others:
                others.remove(atom)
        if factor % scale == 0 and len(others) + len(leading) == len(monomial):
            quotient[tuple(others)] = factor // scale
    share = _normal(quotient)
    rest = x - share * divisor
    if not lower or share == 0:
        return share, rest
    more, rest = _divide(rest, divisor)
    return share + more, rest


@_recent
def _floordiv(x: Dim, divisor: Dim) -> Dim:
    if divisor == 1 or divisor == 0 or x == 0:
        return x * (divisor != 0)
    if isinstance(x, int) and isinstance(divisor, int):
        return x // divisor
    if isinstance(divisor, int) and divisor < 0:
        return _floordiv(-x, -divisor)
    quotient, rest = _divide(x, divisor)
    if isinstance(divisor, int):
        whole = _constant_term(rest) // divisor
        quotient, rest = quotient + whole, rest - whole * divisor
        low, high = bounds(rest)
        if low // divisor == high // divisor:
            return quotient + low // divisor
    if rest == 0 or is_within(rest, divisor):
        return quotient
    if len(terms(divisor)) > 1:
        quotient, rest = 0, x
    # (g*a + b) // (g*d) is a // d when 0 <= b < g.
    for common in _common_factors(rest, divisor):
        coarse, fine = _divide(rest, common)
        if fine == 0 or is_within(fine, common):
            return quotient + coarse // _divide(divisor, common)[0]
    shift = _constant_term(rest)
    if isinstance(inner := rest - shift, Binary) and inner.op == "floordiv":
        return quotient + (inner.left + shift * inner.right) // (inner.right * divisor)
    if is_size(rest) and (positive := maximum(divisor, 1)) != divisor:
        return quotient + rest // positive
    return quotient + _binary("floordiv", rest, divisor)


def _common_factors(x: Dim, divisor: Dim) -> list[Dim]:
    """The factor that each term of `x` shares with every term of the divisor, larger first."""
    monomials, factors = zip(*terms(divisor))
    atoms = [atom for atom in monomials[0] if all(atom in other for other in monomials)]
    scale = math.gcd(*factors)
    shared = {
        (tuple(a for a in dict.fromkeys(atoms) if a in monomial), math.gcd(factor, scale)): None
        for monomial, factor in terms(x)
    }
    ordered = sorted(shared, key=lambda term: (-len(term[0]), -term[1]))
    found = [_normal({monomial: factor}) for monomial, factor in ordered if monomial or factor > 1]
    if len(monomials) == 1:
        return found
    # A sum, such as a past length and a new one, is a factor of its own multiples.
    unit = _normal({monomial: factor // scale for monomial, factor in terms(divisor)})
    counts = sorted({factor for _, factor in shared} - {scale}, reverse=True)
    return [*(unit * count for count in counts), *found]
