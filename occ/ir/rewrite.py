"""Substitution in sizes, subscripts and payloads."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from occ.ir import index
from occ.ir.conversions import Conversion
from occ.ir.index import Atom, Binary, Dim, Expr, Lookup, Shape
from occ.ir.scalar import (
    Const,
    IndexValue,
    Load,
    Op,
    Scalar,
    Tensor,
    apply,
    as_index,
    bitcast,
    cast,
    choice,
    from_index,
)


class Rewriter:
    """Replaces variables and symbols all at once, then passes each load through `on_load`."""

    def __init__(
        self,
        bindings: Iterable[tuple[Dim, Dim]] = (),
        on_load: Callable[[Load], Scalar] | None = None,
    ) -> None:
        # The variable of a loop of one step is the number 0, which there is no need to replace.
        self._dims: dict[Expr, Dim] = {a: b for a, b in bindings if isinstance(a, Expr) and a != b}
        self._bound = frozenset(self._dims)
        self._on_load = on_load
        self._scalars: dict[Scalar, Scalar] = {}

    def dims(self, xs: Sequence[Dim]) -> Shape:
        return tuple(map(self.dim, xs))

    def dim(self, x: Dim) -> Dim:
        if not isinstance(x, Expr) or self._is_untouched(x):
            return x
        if x not in self._dims:
            self._dims[x] = self._rebuild_dim(x)
        return self._dims[x]

    def __call__(self, x: Scalar) -> Scalar:
        if self._on_load is None and self._bound.isdisjoint(x.leaves):
            return x
        if x not in self._scalars:
            self._scalars[x] = self._rebuild(x)
        return self._scalars[x]

    def _is_untouched(self, x: Expr) -> bool:
        return self._bound.isdisjoint(x.leaves) and (self._on_load is None or not x.lookups)

    def _rebuild_dim(self, x: Expr) -> Dim:
        if isinstance(x, Lookup):
            return as_index(self(x.value))
        if isinstance(x, Binary):
            left, right = self.dim(x.left), self.dim(x.right)
            if x.op == "floordiv":
                return 0 if right == 0 else left // right
            return index.minimum(left, right) if x.op == "min" else index.maximum(left, right)
        if isinstance(x, Atom):
            return x
        return index.total([index.product([f, *self.dims(atoms)]) for atoms, f in x.terms])

    def _rebuild(self, x: Scalar) -> Scalar:
        if isinstance(x, IndexValue):
            return from_index(self.dim(x.indices[0]))
        if isinstance(x, Load):
            load = x.tensor[self.dims(x.indices)]
            return self._on_load(load) if self._on_load else load
        if not isinstance(x, Op):
            return x
        if x.op in ("select", "when") and isinstance(condition := self(x.args[0]), Const):
            return self(x.args[1 if condition.value else 2])
        return rebuild(x, [self(arg) for arg in x.args])


def rebuild(x: Op, args: Sequence[Scalar]) -> Scalar:
    """The same operation on other operands."""
    if all(new is old for new, old in zip(args, x.args)):
        return x
    if isinstance(x, Conversion):
        return Conversion.of(x.op, x.type, args[0])
    if x.op in ("select", "when"):
        return choice(x.op, *args)
    if x.op in ("cast", "bitcast"):
        return (cast if x.op == "cast" else bitcast)(args[0], x.dtype)
    return apply(x.op, *args)


def substitute(x: Scalar, old: Sequence[Dim], new: Sequence[Dim]) -> Scalar:
    return Rewriter(zip(old, new, strict=True))(x)


def replacing(x: Scalar, old: Scalar, new: Scalar) -> Scalar:
    """`x` with one of its parts replaced."""
    return transformed(x, lambda part: new if part is old else None)


def transformed(x: Scalar, change: Callable[[Scalar], Scalar | None]) -> Scalar:
    """`x` with each outermost part replaced for which `change` has an answer."""
    done: dict[Scalar, Scalar] = {}

    def visit(part: Scalar) -> Scalar:
        if part not in done:
            if (new := change(part)) is None:
                new = rebuild(part, list(map(visit, part.args))) if isinstance(part, Op) else part
            done[part] = new
        return done[part]

    return visit(x)


def renaming(tensors: Mapping[Tensor, Tensor]) -> Rewriter:
    """Makes loads read other tensors of the same shapes."""
    return Rewriter(on_load=lambda load: tensors.get(load.tensor, load.tensor)[load.indices])


def with_every_size(x: Dim, size: int) -> int:
    """What a size comes to if each of its symbols is `size`."""
    found = Rewriter((symbol, size) for symbol in index.leaves(x)).dim(x)
    assert isinstance(found, int)
    return found
