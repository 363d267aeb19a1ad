"""Reads operations into a graph. The readers of the operations themselves are in `dialects`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.ir import index
from occ.ir.graph import Check, Compute, Graph, Node, Size
from occ.ir.index import Dim, Expr, Lookup, Shape, Symbol, loop_vars
from occ.ir.int32_sizes import without_int32
from occ.ir.linalg import marks
from occ.ir.linalg.bounds import fails_somewhere, holds_under, in_range
from occ.ir.linalg.constants import Constants
from occ.ir.linalg.locations import line_and_column, source_name
from occ.ir.linalg.values import Array, Buffer, Item, Unsupported, View, retype
from occ.ir.mlir import Block, Operation, Value, ir
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, Scalar, Tensor, as_index, equal, from_index, within

OpReader = Callable[["Reader", Operation], Item | Sequence[Item] | None]


@dataclass(frozen=True)
class Place:
    """Where reading stands. It is replaced, never changed, so that going back is cheap."""

    graph: Graph
    op: Operation | None = None  # the operation that nodes are being made for
    depth: int = 0  # of nested graphs
    callers: tuple[str, ...] = ()
    trusted: bool = False  # subscripts and sizes are known to be in range
    loops: Shape | None = None  # the extents around the payload being read, if one is
    indices: Shape = ()  # what each `linalg.index` in it stands for
    guards: tuple[Scalar, ...] = ()  # the conditions of the `when`s around it
    shown: tuple[Scalar, ...] = ()  # the values for the next check's message
    equal: Mapping[Dim, Dim] = field(default_factory=dict)  # symbols that checks have settled
    sizes: Mapping[Scalar, Symbol] = field(default_factory=dict)


class Reader:
    """`origin` is the path of a user's file, and None for a dump, which holds its own checks."""

    def __init__(
        self,
        constants: Constants,
        find_reader: Callable[[str], OpReader | None],
        fallback: OpReader,
        origin: str | None,
    ) -> None:
        self.constants, self.origin = constants, origin
        self.place = Place(Graph(), trusted=origin is None)
        self.symbol_names: set[str] = set()
        self._find_reader, self._fallback = find_reader, fallback
        self._items: dict[Value, Item] = {}
        self._serial = itertools.count()

    def read_block(self, block: Block, arguments: Sequence[Item] = ()) -> list[Item]:
        """Returns the terminator's operands."""
        *ops, terminator = block.operations
        self.bind(block.arguments, arguments)
        for op in ops:
            self.read(op.operation)
        return list(map(self.item, terminator.operands))

    def read(self, op: Operation) -> None:
        before = self.place
        if before.loops is not None:
            if not all(_is_scalar(result) for result in op.results):
                raise Unsupported
            return self._apply(self._find_reader(op.name), op)
        count = len(before.graph.nodes)
        try:
            self.update(op=op)
            self._apply(self._find_reader(op.name), op)
        except Unsupported:
            del before.graph.nodes[count:]
            self.place = replace(before, op=op)
            self._apply(self._fallback, op)
        self.update(op=before.op)

    def _apply(self, reader: OpReader | None, op: Operation) -> None:
        if reader is None:
            raise Unsupported
        if (items := reader(self, op)) is None:
            return
        items = items if isinstance(items, Sequence) else [items]
        self.bind(op.results, items)
        for result, item in zip(op.results, items):
            if isinstance(item, Tensor | View):
                self.conform(item, result.type)

    def update(self, **changes: Any) -> None:
        self.place = replace(self.place, **changes)

    @contextmanager
    def inside(self, **changes: Any) -> Iterator[None]:
        """Changes those fields of the place for a while."""
        outer = {name: getattr(self.place, name) for name in changes}
        self.update(**changes)
        try:
            yield
        finally:
            self.update(**outer)

    @contextmanager
    def nested(self) -> Iterator[Graph]:
        """A graph of its own. What is learnt in it is forgotten afterwards."""
        place = self.place
        with self.inside(
            graph=Graph(), depth=place.depth + 1, equal=place.equal, sizes=place.sizes
        ):
            yield self.place.graph

    def bind(self, values: Sequence[Value], items: Sequence[Item]) -> None:
        self._items.update(zip(values, items))

    def item(self, value: Value) -> Item:
        if (item := self._items.get(value)) is None:
            raise Unsupported
        return item

    def take(self, value: Value) -> Item:
        """The item of a value that is about to be erased, as another may reuse its address."""
        item = self.item(value)
        del self._items[value]
        return item

    def scalar(self, value: Value) -> Scalar:
        if not isinstance(item := self.item(value), Scalar):
            raise Unsupported
        return item

    def array(self, value: Value) -> Array:
        """A tensor, or what a buffer now holds. A scalar has rank 0."""
        return as_array(self.item(value))

    def subscript(self, value: Value) -> Dim:
        return self.settled(as_index(self.scalar(value)))

    def settled(self, dim: Dim) -> Dim:
        known = self.place.equal
        return Rewriter(known.items()).dim(dim) if known and isinstance(dim, Expr) else dim

    def shape(self, array: Array) -> Shape:
        return tuple(map(self.settled, array.shape))

    def size(self, dim: Dim) -> Dim:
        """`dim` as something that a shape may hold."""
        known = Rewriter(on_load=self.constants.element)(from_index(dim))
        dim = self.settled(as_index(without_int32(known, self.require)))
        value = from_index(dim)
        if value in self.place.sizes:
            return self.settled(self.place.sizes[value])
        is_data = any(isinstance(atom, Lookup) for atom in index.all_atoms(dim))
        if is_data or not self.place.trusted:
            valid = within(dim, index.MAX_SIZE) if is_data else value >= 0
            self.require(valid, "{} is not a valid size", dim)
        if not is_data:
            return dim
        symbol = self.new_symbol()
        self.add(Size(symbol, value))
        self.update(sizes={**self.place.sizes, value: symbol})
        return symbol

    def new_symbol(self, name: str | None = None, signed: bool = False) -> Symbol:
        while name is None or name in self.symbol_names:
            name = f"n{next(self._serial)}"
        self.symbol_names.add(name)
        return index.symbol(name, signed)

    def add(self, node: Node) -> None:
        self.place.graph.nodes.append(replace(node, sources=self.sources()))

    def sources(self) -> tuple[str, ...]:
        if (op := self.place.op) is None:
            return ()
        if self.origin is None or marks.SOURCES in op.attributes:
            return marks.texts(op.attributes, marks.SOURCES)
        return (source_name(op),)

    def compute(self, shape: Shape, body: Callable[[Shape], Scalar]) -> Tensor:
        with self.inside(loops=shape):
            return self.reduce(shape, body(loop_vars(shape)))

    def reduce(
        self, shape: Shape, body: Scalar, extents: Shape = (), combiner: str | None = None
    ) -> Tensor:
        self.add(Compute(result := Tensor(body.dtype, shape), body, extents, combiner))
        return result

    def tensor(self, item: Item, dtype: np.dtype | None = None) -> Tensor:
        """The item in memory of its own, with the signedness of `dtype` if one is given."""
        array = as_array(item)
        wanted = array.dtype if dtype is None else dtype
        if isinstance(array, Tensor) and array.dtype == wanted:
            return array
        return self.compute(self.shape(array), lambda axes: retype(array[axes], wanted))

    def load(self, array: Array, indices: Shape) -> Scalar:
        """An element, once a check has found it to be in range."""
        if not self.place.trusted:
            loops = None if self.place.guards else self.place.loops
            for axis, (i, size) in enumerate(zip(indices, self.shape(array))):
                message = f"a subscript of dimension {axis} is outside its size, {{}}"
                self.require(in_range(i, size, loops or ()), message, size)
        return array[indices]

    def require(self, condition: Scalar, message: str, *values: Dim) -> None:
        """Fails with a message that names the operation: now if possible, or else at run time."""
        place = self.place
        is_reached = place.depth == 0 and not place.guards and not place.loops
        if isinstance(condition, Const) and not condition.value and is_reached:
            raise self.error(message.format(*values))
        self.check(condition, message, tuple(map(from_index, values)))

    def check(self, condition: Scalar, message: str, values: tuple[Scalar, ...] = ()) -> None:
        """In a payload, the condition is tested for every iteration before the first one runs."""
        condition = holds_under(self.place.guards, condition)
        if isinstance(condition, Const) and condition.value:
            return
        if self.place.loops:
            condition = ~fails_somewhere(condition, self.place.loops, self.reduce)
        if not (isinstance(condition, Const) and condition.value):
            self.add(Check(condition, message, values))

    def unify(self, a: Dim, b: Dim) -> Dim:
        """Requires two sizes to be equal, and from here on treats them as one."""
        a, b = self.settled(a), self.settled(b)
        if a == b:
            return a
        self.require(equal(a, b), "sizes {} and {} should be equal", a, b)
        for old, new in ((b, a), (a, b)):
            if isinstance(old, Symbol) and old not in index.leaves(new):
                rewrite = Rewriter([(old, new)])
                known = {symbol: rewrite.dim(dim) for symbol, dim in self.place.equal.items()}
                self.update(equal={**known, old: new})
                return new
        return b if isinstance(b, int) else a

    def conform(self, array: Array, type_: ir.Type) -> None:
        """Requires the sizes that an MLIR type spells out."""
        if isinstance(type_, ir.ShapedType) and type_.has_rank:
            if type_.rank != len(array.shape):
                raise self.error(f"a tensor of rank {len(array.shape)} cannot be a {type_}")
            for dim, size in zip(array.shape, type_.shape):
                if size >= 0 and dim != size:
                    self.unify(dim, size)

    def error(self, cause: str) -> OccError:
        op, path = self.place.op, self.origin or "the dump"
        if op is None:
            return OccError(f"{path}: {cause}")
        return OccError(f"{path}{line_and_column(op.location)}: {op.name}: {cause}")


def as_array(item: Item) -> Array:
    if isinstance(item, Scalar):
        return View(item.dtype, (), lambda _: item)
    return item.contents if isinstance(item, Buffer) else item


def _is_scalar(value: Value) -> bool:
    return not isinstance(value.type, ir.ShapedType)
