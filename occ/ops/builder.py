"""The graph builder, with the steps that many operators share."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

import numpy as np

from occ.abi.element_types import ElementType, native_type
from occ.abi.signature import TensorSpec
from occ.errors import OccError, blame
from occ.ir import index
from occ.ir.conversions import decode, encode, to_type
from occ.ir.graph import Compute, Graph, Node
from occ.ir.graph_builder import GraphBuilder
from occ.ir.index import Dim, Shape, Symbol, flatten, is_nonnegative, minimum, unflatten
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import (
    Const,
    Load,
    Operand,
    Scalar,
    Tensor,
    apply,
    as_scalar,
    cast,
    equal,
    from_index,
    is_op,
    less,
    select,
    when,
)
from occ.ir.semantics import F32, F64, I64, U64
from occ.ir.weights import MIN_NARROW_ELEMENTS, Weight
from occ.ops.limits import MAX_RANK, check_shape

_MAX_JOINED_TERMS = 12  # a longer sum of sizes gets a name, or the work would be quadratic


@dataclass(frozen=True)
class Value:
    """A tensor of `type.held`, every element of which is a value of `type`."""

    tensor: Tensor
    type: ElementType


class Builder(GraphBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._computes: dict[Tensor, Compute] = {}
        self._narrow: dict[Tensor, ElementType] = {}
        self._from_data: set[Dim] = set()
        # What holds from here to the end of the current graph, oldest first.
        self._checked: dict[Scalar, None] = {}
        self._read_dims: dict[tuple[Scalar, bool], Dim] = {}
        self._broadcast_of: dict[Dim, frozenset[Dim]] = {}
        # What keeps random numbers apart, from one iteration to the next.
        self.loop_counters: list[Symbol] = []

    def add(self, node: Node) -> None:
        super().add(node)
        self._from_data.update(node.symbols)
        if isinstance(node, Compute):
            self._computes[node.result] = node

    def check(self, condition: Scalar, message: str, *values: Dim | Scalar) -> None:
        if condition not in self._checked:
            super().check(condition, message, *values)
            self._checked[condition] = None

    def dim(self, x: Scalar, signed: bool = True) -> Dim:
        """The same expression gives the same symbol, so that sizes stay recognisably equal."""
        key = self.known(x), signed
        if key not in self._read_dims:
            self._read_dims[key] = super().dim(*key)
        return self._read_dims[key]

    def size(self, x: Dim, what: str) -> Dim:
        """`x`, checked not to be negative, in a form from which that can be proved."""
        self.check(apply("le", 0, x), f"{what} is {{}}, which is negative", x)
        if not is_nonnegative(x):
            self.check(apply("le", x, index.MAX_SIZE), f"{what} is {{}}, which is too large", x)
        return self.dim(from_index(index.maximum(x, 0)))

    def shape(self, dims: Sequence[Dim]) -> Shape:
        """Sizes that a model asks for, checked so that their product cannot overflow."""
        shape = tuple(self.size(dim, "a dimension") for dim in dims)
        if any(leaf in self._from_data for dim in shape for leaf in index.leaves(dim)):
            estimate = math.prod(cast(index.maximum(dim, 1), F64) for dim in shape)
            self.check(apply("le", estimate, float(index.MAX_SIZE)), "the shape is too large")
        return shape

    def same(self, a: Dim, b: Dim, what: str) -> Dim:
        """Checks that two sizes are equal, and gives the simpler."""
        self.check(equal(a, b), f"{what} differ: {{}} and {{}}", a, b)
        return min(a, b, key=lambda dim: len(index.all_atoms(dim)))

    def item(self, x: Tensor, what: str) -> Scalar:
        """The only element of `x`: a `Const` if it is known."""
        self.check(equal(x.size, 1), f"{what} must have one element, not {{}}", x.size)
        return self.known(x[(0,) * x.rank])

    def items(self, x: Tensor, what: str, limit: int = 2 * MAX_RANK) -> list[Scalar]:
        """The elements of a short list, such as a shape or axes."""
        if not isinstance(count := x.size, int):
            raise OccError(f"the length of {what} must be known at compile time, but is {count}")
        if x.rank > 1 or count > limit:
            raise OccError(f"{what} must be a list of at most {limit}, not {list(x.shape)}")
        return [self.known(x[(i,) * x.rank]) for i in range(count)]

    def dims(self, x: Tensor, what: str, limit: int = 2 * MAX_RANK) -> Shape:
        """A list of integers, each an `int` if it is known. They may be negative."""
        return tuple(self.dim(item) for item in self.items(x, what, limit))

    def is_zero(self, x: Tensor) -> bool:
        """Whether `x` is a weight of zeros, or a view of one."""
        if (node := self._computes.get(x)) and isinstance(node.body, Load) and not node.reduction:
            return self.is_zero(node.body.tensor)
        return (array := self.array(x)) is not None and not array.any()

    def viewed(self, load: Load) -> Load:
        """The element that `load` reads, behind any views."""
        while (node := self._computes.get(load.tensor)) and not node.reduction:
            if not isinstance(source := node.at(load.indices), Load):
                break
            load = source
        return load

    def generated(self, x: Tensor, at: Shape) -> Scalar | None:
        """An element as a function of its place and of sizes, if it reads no memory."""

        def expanded(load: Load) -> Scalar:
            node = self._computes.get(load.tensor)
            if not node or node.reduction:
                raise LookupError
            return expand(self.known(node.at(load.indices)))

        expand = Rewriter(on_load=expanded)
        try:
            return expand(self.known(x[at]))
        except (LookupError, RecursionError):
            return None

    def full(self, shape: Sequence[Dim], value: Operand, dtype: np.dtype = I64) -> Tensor:
        return self.compute(shape, lambda _: as_scalar(value, dtype))

    def vector(self, items: Sequence[Operand]) -> Tensor:
        return self.compute((len(items),), lambda i: pick(items, i[0]))

    def map(self, body: Callable[..., Scalar], *operands: Tensor) -> Tensor:
        """Applies `body` to the elements of the operands, broadcast against each other."""
        shape = self.broadcast(*(x.shape for x in operands))
        return self.compute(shape, lambda i: body(*(broadcast_load(x, i, shape) for x in operands)))

    def converted(self, x: Tensor, dtype: np.dtype) -> Tensor:
        return x if x.dtype == dtype else self.map(lambda element: cast(element, dtype), x)

    def broadcast(self, *shapes: Sequence[Dim]) -> Shape:
        rank = max(map(len, shapes))
        columns = zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes))
        return tuple(reduce(self._broadcast_dims, column) for column in columns)

    def broadcast_to(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """`x` stretched to `shape`, which does not stretch."""
        if x.rank > len(shape):
            raise OccError(f"the shape {list(x.shape)} does not broadcast to {list(shape)}")
        for have, want in zip(reversed(x.shape), reversed(shape)):
            fits = equal(have, want) | equal(have, 1)
            self.check(fits, "a dimension of {} does not broadcast to {}", have, want)
        if x.shape == tuple(shape):
            return x
        return self.compute(shape, lambda i: broadcast_load(x, i, shape))

    def reshape(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """The caller has made sure that the sizes agree."""
        if x.shape == tuple(shape):
            return x
        return self.compute(shape, lambda i: x[unflatten(flatten(i, shape), x.shape)])

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        inverse = [order.index(axis) for axis in range(x.rank)]
        return self.compute([x.shape[axis] for axis in order], lambda i: x[[i[k] for k in inverse]])

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if any(part.rank != parts[0].rank for part in parts):
            raise OccError(f"the inputs differ in rank: {[part.rank for part in parts]}")
        filled = [part for part in parts if part.shape[axis] != 0] or parts[:1]
        ends: list[Dim] = [0]
        for part in filled:
            end = ends[-1] + part.shape[axis]
            is_long = len(index.terms(end)) > _MAX_JOINED_TERMS
            ends.append(self.dim(from_index(end), signed=False) if is_long else end)
        shape = [
            ends[-1]
            if k == axis
            else reduce(lambda a, b: self.same(a, b, "the dimensions not joined"), sizes)
            for k, sizes in enumerate(zip(*(part.shape for part in parts)))
        ]
        return self.compute(shape, lambda i: _joined(list(zip(filled, ends)), axis, i))

    def reduce_axes(self, x: Tensor, axes: Sequence[int], combiner: str) -> Tensor:
        """Combines the elements along `axes`, which stay in the result with size 1."""
        axes = sorted(axes)
        shape = [1 if axis in axes else dim for axis, dim in enumerate(x.shape)]

        def element(i: Shape, k: Shape) -> Scalar:
            return x[[k[axes.index(axis)] if axis in axes else i[axis] for axis in range(x.rank)]]

        return self.reduce(shape, [x.shape[axis] for axis in axes], combiner, element)

    def check_indices(self, indices: Tensor, extent: Dim) -> Callable[[Scalar], Scalar]:
        """Checks that all lie in [-extent, extent). The result makes a subscript of one of them."""
        message = "index {} is out of range for a dimension of {}"
        if (array := self.array(indices)) is not None:
            low, high = (int(array.min()), int(array.max())) if array.size else (0, -1)
            self.check(apply("le", -extent, low), message, low, extent)
            self.check(less(high, extent), message, high, extent)
            if low >= 0:
                return lambda i: cast(i, I64)
        else:
            # Shifted by the extent and unsigned, every bad index is larger than every good one.
            worst = self.reduce(
                (), indices.shape, "max", lambda _, k: cast(cast(indices[k], I64) + extent, U64)
            )[()]
            fits = (worst < 2 * extent) | equal(indices.size, 0)
            self.check(fits, message, cast(worst, I64) - extent, extent)
        return lambda i: from_end(cast(i, I64), extent)

    def typed(self, x: Tensor, type: ElementType) -> Value:
        """`x` rounded to `type`, unless it holds only values of that type already."""
        if x.dtype != type.held or (type.encoding and not self._holds(x, type)):
            x = self.map(lambda element: to_type(element, type), x)
        return self.exact(x, type)

    def exact(self, x: Tensor, type: ElementType) -> Value:
        """Vouches that every element of `x` is a value of `type`."""
        if type.encoding:
            self._narrow[x] = type
        return Value(x, type)

    def stored_constant(self, stored: Weight, type: ElementType) -> Value:
        """A weight whose elements have the bits of `type`'s. A large one stays narrow."""

        def viewed(dtype: np.dtype, held: np.dtype) -> Weight:
            def load() -> np.ndarray:
                return np.asarray(stored.load().view(dtype), held, order="C")

            return Weight(stored.name, held, stored.shape, load)

        wide = viewed(type.numpy, type.held)
        if type.held != F32 or not type.encoding or math.prod(wide.shape) < MIN_NARROW_ELEMENTS:
            return self.exact(self.constant(wide), type)
        value = self.decoded(self.constant(viewed(type.stored, type.stored)), type)
        self._weights[value.tensor] = wide
        return value

    def decoded(self, stored: Tensor, type: ElementType) -> Value:
        """The values of elements of `type` that are laid out as in a model's input."""
        x = self.map(lambda code: decode(code, type), stored) if type.encoding else stored
        return self.exact(x, type)

    def encoded(self, x: Tensor, type: ElementType) -> Tensor:
        """Values of `type`, laid out as in a model's output."""
        return self.map(lambda element: encode(element, type), x) if type.encoding else x

    def declared_input(self, spec: TensorSpec, type: ElementType) -> Value:
        shape = [index.symbol(dim) if isinstance(dim, str) else dim for dim in spec.shape]
        with blame(f"input {spec.name!r}"):
            check_shape(shape)
        self.sources = (spec.name,)
        return self.decoded(self.input(type.stored, shape), type)

    def declared_output(self, name: str, value: Value) -> TensorSpec:
        self.sources = (name,)
        self.graph.outputs.append(self.encoded(value.tensor, value.type))
        shape = tuple(dim if isinstance(dim, int) else str(dim) for dim in value.tensor.shape)
        return TensorSpec(name, value.type.code, shape)

    def native(self, x: Tensor) -> Value:
        return Value(x, native_type(x.dtype))

    @contextmanager
    def inside(self, graph: Graph, counter: Symbol | None = None) -> Iterator[None]:
        """Adds nodes to the end of another graph, which is a loop's body if it has a counter."""
        outer = self.loop_counters
        self.loop_counters = outer if counter is None else [*outer, counter]
        try:
            with self._nested():
                self.graph = graph
                yield
        finally:
            self.loop_counters = outer

    def _holds(self, x: Tensor, type: ElementType) -> bool:
        def is_copy(element: Scalar) -> bool:
            if isinstance(element, Load):
                return self._holds(element.tensor, type)
            if isinstance(element, Const):
                return to_type(element, type) is element
            is_choice = is_op(element, "select", "when", "max", "min")
            return is_choice and all(map(is_copy, element.args[-2:]))

        if x in self._narrow or x not in self._computes:
            return self._narrow.get(x) is type
        return not self._computes[x].reduction and is_copy(self._computes[x].body)

    def _broadcast_dims(self, a: Dim, b: Dim) -> Dim:
        parts = [self._broadcast_of.get(dim, frozenset([dim])) for dim in (a, b)]
        if b == 1 or parts[1] <= parts[0]:
            return a
        if a == 1 or parts[0] <= parts[1]:
            return b
        fits = equal(a, b) | equal(a, 1) | equal(b, 1)
        self.check(fits, "dimensions of {} and {} do not broadcast", a, b)
        for kept, other in sorted([(a, b), (b, a)], key=lambda pair: not isinstance(pair[0], int)):
            if not _may_stretch(kept, other):
                return kept
        both = parts[0] | parts[1]
        for dim, known_parts in self._broadcast_of.items():
            if known_parts == both:
                return dim
        result = self.dim(select(equal(a, 1), b, a), signed=False)
        self._broadcast_of[result] = both
        return result

    @contextmanager
    def _nested(self) -> Iterator[Graph]:
        facts: list[dict] = [self._checked, self._read_dims, self._broadcast_of]
        outer_counts = list(map(len, facts))
        try:
            with super()._nested() as graph:
                yield graph
        finally:
            for known, count in zip(facts, outer_counts):
                while len(known) > count:
                    known.popitem()


def broadcast_subscripts(own: Sequence[Dim], i: Sequence[Dim], shape: Sequence[Dim]) -> Shape:
    """Where element `i` of `shape` comes from in a tensor of shape `own` broadcast to it."""
    first = len(shape) - len(own)
    return tuple(
        k * minimum(have - 1, 1) if _may_stretch(have, want) else k
        for k, have, want in zip(i[first:], own, shape[first:], strict=True)
    )


def broadcast_load(x: Tensor, i: Sequence[Dim], shape: Sequence[Dim]) -> Load:
    return x[broadcast_subscripts(x.shape, i, shape)]


def pick(options: Sequence[Operand], position: Dim | Scalar) -> Scalar:
    """`options[position]`, for a position known only at run time."""
    result = as_scalar(options[-1]) if options else from_index(0)
    for k in reversed(range(len(options) - 1)):
        result = select(equal(position, k), options[k], result)
    return result


def from_end(position: Scalar, extent: Dim) -> Scalar:
    """Resolves a negative position, which counts from the end."""
    return select(position < 0, position + extent, position)


def replaced(items: Sequence[Dim], axis: int, *new: Dim) -> Shape:
    """A shape or subscripts, with the one at `axis` replaced by any number of others."""
    return (*items[:axis], *new, *items[axis + 1 :])


def _may_stretch(dim: Dim, other: Dim) -> bool:
    """False if `other` is provably 1 whenever `dim` is, as with n and min(n, 512)."""
    if dim == other or isinstance(dim, int):
        return dim == 1 and other != 1
    if is_nonnegative(dim - 2):
        return False
    pairs = ((dim, other), (other, dim))
    return not any(is_nonnegative(a - b) and is_nonnegative(b - minimum(a, 2)) for a, b in pairs)


def _joined(parts: Sequence[tuple[Tensor, Dim]], axis: int, i: Shape) -> Scalar:
    """Each part comes with its start. Halving the list keeps the payload shallow."""
    half = len(parts) // 2
    part, start = parts[half]
    if not half:
        return part[replaced(i, axis, i[axis] - start)]
    sides = (_joined(side, axis, i) for side in (parts[:half], parts[half:]))
    return when(less(i[axis], start), *sides)
