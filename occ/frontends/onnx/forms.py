"""How a value crosses the edge of an If or a Loop, which carry only tensors.

A form says what is known of a value on every path. It takes the value apart into tensors on one
side of the edge, and puts it together from them on the other.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.containers import (
    Listed,
    Maybe,
    Packed,
    Pattern,
    common_pattern,
    item_pattern,
)
from occ.frontends.onnx.values import AnyValue, schema_type
from occ.ir.index import Atom, leaves
from occ.ir.scalar import Tensor, const
from occ.ir.semantics import BOOL, I64
from occ.ops.builder import Builder, Value

Part = tuple[np.dtype, Pattern]


class Form(ABC):
    @abstractmethod
    def parts(self) -> list[Part]: ...

    @abstractmethod
    def take_apart(self, build: Builder, value: AnyValue) -> list[Tensor]: ...

    @abstractmethod
    def put_together(self, build: Builder, parts: Iterator[Tensor]) -> AnyValue: ...

    @abstractmethod
    def without(self, symbols: Set[Atom]) -> Form:
        """The form as seen from where these symbols have no value."""

    def blank(self, build: Builder) -> list[Tensor]:
        """The parts of a value that will not be read."""
        return [
            build.full([0 if dim is None else dim for dim in pattern], 0, dtype)
            for dtype, pattern in self.parts()
        ]


@dataclass(frozen=True)
class TensorForm(Form):
    type: ElementType
    pattern: Pattern

    def parts(self) -> list[Part]:
        return [(self.type.held, self.pattern)]

    def take_apart(self, build: Builder, value: AnyValue) -> list[Tensor]:
        assert isinstance(value, Value)
        return [value.tensor]

    def put_together(self, build: Builder, parts: Iterator[Tensor]) -> AnyValue:
        return build.exact(next(parts), self.type)

    def without(self, symbols: Set[Atom]) -> Form:
        return replace(self, pattern=pattern_without(self.pattern, symbols))


@dataclass(frozen=True)
class ListedForm(Form):
    type: ElementType
    patterns: tuple[Pattern, ...]

    @property
    def count(self) -> int:
        return len(self.patterns)

    def parts(self) -> list[Part]:
        return [(self.type.held, pattern) for pattern in self.patterns]

    def take_apart(self, build: Builder, value: AnyValue) -> list[Tensor]:
        assert isinstance(value, Listed)
        return list(value.items)

    def put_together(self, build: Builder, parts: Iterator[Tensor]) -> AnyValue:
        return Listed.of(build, self.type, [next(parts) for _ in self.patterns])

    def without(self, symbols: Set[Atom]) -> Form:
        return replace(self, patterns=tuple(pattern_without(p, symbols) for p in self.patterns))


@dataclass(frozen=True)
class PackedForm(Form):
    type: ElementType
    pattern: Pattern | None

    def parts(self) -> list[Part]:
        return [(self.type.held, (None,)), (I64, (None,)), (I64, (2,))]

    def take_apart(self, build: Builder, value: AnyValue) -> list[Tensor]:
        assert isinstance(value, Listed | Packed)
        packed = value.packed
        return [packed.data, packed.table, build.vector((packed.used, packed.count))]

    def put_together(self, build: Builder, parts: Iterator[Tensor]) -> AnyValue:
        data, table, sizes = next(parts), next(parts), next(parts)
        used, count = (build.dim(sizes[k], signed=False) for k in range(2))
        return Packed(build, self.type, self.pattern, data, used, table, count)

    def without(self, symbols: Set[Atom]) -> Form:
        return replace(self, pattern=self.pattern and pattern_without(self.pattern, symbols))


@dataclass(frozen=True)
class MaybeForm(Form):
    element_name: str
    element: Form | None

    def parts(self) -> list[Part]:
        return [(BOOL, ()), *self.element.parts()] if self.element else []

    def take_apart(self, build: Builder, value: AnyValue) -> list[Tensor]:
        if self.element is None:
            return []
        maybe = value if isinstance(value, Maybe) else present(value)
        if maybe.element is None:
            return self.blank(build)
        return [build.full((), maybe.is_present), *self.element.take_apart(build, maybe.element)]

    def put_together(self, build: Builder, parts: Iterator[Tensor]) -> AnyValue:
        if self.element is None:
            return Maybe(self.element_name, const(False, BOOL), None)
        return Maybe(self.element_name, next(parts)[()], self.element.put_together(build, parts))

    def without(self, symbols: Set[Atom]) -> Form:
        return replace(self, element=self.element and self.element.without(symbols))


def present(value: AnyValue) -> Maybe:
    return Maybe(schema_type(value), const(True, BOOL), value)


def pattern_without(pattern: Pattern, symbols: Set[Atom]) -> Pattern:
    return tuple(d if d is not None and symbols.isdisjoint(leaves(d)) else None for d in pattern)


def form_of(value: AnyValue) -> Form:
    if isinstance(value, Value):
        return TensorForm(value.type, value.tensor.shape)
    if isinstance(value, Listed):
        return ListedForm(value.type, tuple(item.shape for item in value.items))
    if isinstance(value, Packed):
        return PackedForm(value.type, value.pattern)
    assert isinstance(value, Maybe)
    return MaybeForm(value.element_name, form_of(value.element) if value.element else None)


def check_same_type(a: AnyValue, b: AnyValue, what: str) -> None:
    """A value may stand for an optional that holds it."""
    names = [x.element_name if isinstance(x, Maybe) else schema_type(x) for x in (a, b)]
    if names[0] != names[1]:
        raise OccError(f"{what} is {schema_type(a)} on one path and {schema_type(b)} on another")


def common_form(a: Form, b: Form, what: str) -> Form:
    """The most that is known of a value of either form. Their types are the same."""
    if optional := next((x for x in (a, b) if isinstance(x, MaybeForm)), None):
        first, second = (x.element if isinstance(x, MaybeForm) else x for x in (a, b))
        element = common_form(first, second, what) if first and second else first or second
        return replace(optional, element=element)
    if isinstance(a, TensorForm) and isinstance(b, TensorForm):
        return TensorForm(a.type, common_pattern(a.pattern, b.pattern, what) or ())
    assert isinstance(a, ListedForm | PackedForm) and isinstance(b, ListedForm | PackedForm)
    if isinstance(a, ListedForm) and isinstance(b, ListedForm) and a.count == b.count:
        pairs = zip(a.patterns, b.patterns)
        return ListedForm(a.type, tuple(item_pattern(*pair) or () for pair in pairs))
    groups = (x.patterns if isinstance(x, ListedForm) else [x.pattern] for x in (a, b))
    return PackedForm(a.type, reduce(item_pattern, (p for g in groups for p in g), None))
