"""Sequences and optionals, made of the tensors that a graph has.

A sequence whose length is known at compile time is only a list of its tensors. Any other lies in
two flat buffers that grow by doubling, so that a loop of appends takes linear time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.element_types import type_name
from occ.frontends.onnx.values import AnyValue, Container, schema_type
from occ.ir.graph import Graph
from occ.ir.index import Dim, Shape, flatten
from occ.ir.scalar import Scalar, Tensor, less, when
from occ.ir.semantics import I64
from occ.ops.builder import Builder, Value

Pattern = tuple[Dim | None, ...]  # a shape, with None for each dimension that varies


def common_pattern(a: Pattern | None, b: Pattern | None, what: str) -> Pattern | None:
    """None is the pattern of no tensors at all."""
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b):
        raise OccError(
            f"{what} must have one rank, known at compile time, not {len(a)} and {len(b)}"
        )
    return tuple(x if x == y else None for x, y in zip(a, b))


def item_pattern(a: Pattern | None, b: Pattern | None) -> Pattern | None:
    return common_pattern(a, b, "the tensors of a sequence that is built or indexed at run time")


def written(build: Builder, buffer: Tensor, start: Dim, x: Tensor) -> Tensor:
    """A flat buffer with the elements of `x` from `start` on. It must have room for them."""
    return build.update(buffer, x.shape, lambda out, i: (out[start + flatten(i, x.shape)], x[i]))


def extended(build: Builder, buffer: Tensor, used: Dim, x: Tensor) -> Tensor:
    """The first `used` elements of a flat buffer, then those of `x`, then any spare room."""

    def grown() -> list[Tensor]:
        return [build.compute((2 * end,), lambda i: when(less(i[0], used), buffer[i], 0))]

    end = used + x.size
    (roomy,) = build.branch(less(buffer.size, end), grown, lambda: [buffer])
    return written(build, roomy, used, x)


@dataclass(frozen=True, eq=False)
class TensorSequence(Container):
    build: Builder
    type: ElementType

    @property
    def type_name(self) -> str:
        return f"seq(tensor({type_name(self.type.code)}))"


@dataclass(frozen=True, eq=False)
class Listed(TensorSequence):
    items: tuple[Tensor, ...]
    home: Graph  # the graph that was being built when the list was made

    @staticmethod
    def of(build: Builder, type: ElementType, items: Sequence[Tensor]) -> Listed:
        return Listed(build, type, tuple(items), build.graph)

    @property
    def count(self) -> int:
        return len(self.items)

    @cached_property
    def packed(self) -> Packed:
        """Made where the list was, so that a loop that indexes it does not pack it each time."""
        build, pattern = self.build, None
        for item in self.items:
            pattern = item_pattern(pattern, item.shape)
        *starts, used = accumulate((item.size for item in self.items), initial=0)
        rows = [(start, *item.shape) for start, item in zip(starts, self.items)]
        with build.inside(self.home):
            if all(isinstance(entry, int) for row in rows for entry in row):
                table = build.constant(np.array(rows, I64).reshape(-1))
            else:
                table = build.concat([build.vector(row) for row in rows], 0)
            flat = [build.reshape(item, (item.size,)) for item in self.items]
            data = build.concat(flat, 0) if flat else build.full((0,), 0, self.type.held)
        return Packed(build, self.type, pattern, data, used, table, self.count)


@dataclass(frozen=True, eq=False)
class Packed(TensorSequence):
    """`table` has a row for each tensor: where it starts in `data`, and then its shape."""

    pattern: Pattern | None
    data: Tensor
    used: Dim
    table: Tensor
    count: Dim

    @property
    def packed(self) -> Packed:
        return self

    @property
    def _width(self) -> int:
        return 1 + len(self.pattern or ())

    def start(self, position: Dim) -> Scalar:
        return self.table[position * self._width]

    def extent(self, position: Dim, axis: int) -> Scalar:
        return self.table[position * self._width + 1 + axis]

    def shape(self, position: Dim) -> Shape:
        return tuple(
            self.build.dim(self.extent(position, axis), signed=False) if dim is None else dim
            for axis, dim in enumerate(self.pattern or ())
        )

    def at(self, position: Dim) -> Tensor:
        """The caller has checked the position, here and below."""
        start, shape = self.build.dim(self.start(position), signed=False), self.shape(position)
        return self.build.compute(shape, lambda i: self.data[start + flatten(i, shape)])

    def inserted(self, position: Dim, x: Tensor) -> Packed:
        build, row, width = self.build, self.build.vector((self.used, *x.shape)), 1 + x.rank
        pattern = item_pattern(self.pattern, x.shape)
        if position == self.count:
            table = extended(build, self.table, self.count * width, row)
        else:
            table = self._spliced(position, row, (self.count + 1) * width, -width)
        data, used = extended(build, self.data, self.used, x), self.used + x.size
        return Packed(build, self.type, pattern, data, used, table, self.count + 1)

    def erased(self, position: Dim) -> Packed:
        """The tensor's elements stay in `data`, unreachable."""
        count = self.build.size(self.count - 1, "the sequence's length")
        if position == self.count - 1:
            return replace(self, count=count)
        table = self._spliced(position, None, count * self._width, self._width)
        return replace(self, table=table, count=count)

    def _spliced(self, position: Dim, row: Tensor | None, size: Dim, shift: int) -> Tensor:
        first = position * abs(shift)

        def entry(i: Shape) -> Scalar:
            rest: Scalar = self.table[i[0] + shift]
            if row is not None:
                rest = when(less(i[0], first + row.size), row[i[0] - first], rest)
            return when(less(i[0], first), self.table[i], rest)

        return self.build.compute((size,), entry)


@dataclass(frozen=True, eq=False)
class Maybe(Container):
    """An optional. `element` is None if it is known to be absent, and else arbitrary when it is."""

    element_name: str
    is_present: Scalar
    element: AnyValue | None

    @property
    def type_name(self) -> str:
        return f"optional({self.element_name})"

    def get(self, build: Builder) -> AnyValue:
        build.check(self.is_present, "the optional is empty")
        assert self.element is not None
        return self.element


AnySequence = Listed | Packed


def tensor_of(value: AnyValue | None, what: str) -> Tensor:
    if not isinstance(value, Value):
        given = schema_type(value) if value else "left out"
        raise OccError(f"{what} must be a tensor, not {given}")
    return value.tensor
