"""Builds a graph for a frontend, working out small tensors as it goes.

Shape arithmetic needs no evaluator of its own: a small tensor computed from constants and sizes
has its elements worked out symbolically from its payload, whichever operator made it.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import cast

import numpy as np

from occ.errors import OccError
from occ.ir import index, scalar
from occ.ir.graph import Check, Compute, Constant, Graph, If, Loop, Node, Size, Update
from occ.ir.index import Dim, Expr, Shape, Symbol, loop_vars
from occ.ir.int32_sizes import without_int32
from occ.ir.messages import filled
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Const, Load, Scalar, Tensor, apply, as_index, const, from_index, walk
from occ.ir.semantics import BOOL, F32, F64, identity
from occ.ir.weights import Weight

MAX_TRACKED_ELEMENTS = 64
_MAX_TRACKED_PAYLOAD = 48
# A longer expression gets a name, so that a chain of operators costs no more than its length.
_MAX_ATOMS = 12
# Each factor adds to a product's error, in any order, so a longer one is taken in float64.
_MAX_NARROW_FACTORS = 128

Tensors = Sequence[Tensor]


class FailedCheck(OccError):
    """A run-time check that is known to fail if it is reached."""


class GraphBuilder:
    """Payload callbacks get the tuple of loop variables. Set `sources` before adding nodes."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.sources: tuple[str, ...] = ()
        self._weights: dict[Tensor, Weight] = {}
        self._elements: dict[Tensor, list[Scalar]] = {}
        self._symbol_names: set[str] = set()
        self._serial = itertools.count()

    def add(self, node: Node) -> None:
        self.graph.nodes.append(node)

    def input(self, dtype: np.dtype, shape: Sequence[Dim]) -> Tensor:
        self._symbol_names.update(dim.name for dim in shape if isinstance(dim, Symbol))
        self.graph.inputs.append(Tensor(dtype, tuple(shape)))
        return self.graph.inputs[-1]

    def constant(self, value: np.ndarray | Weight, name: str = "constant") -> Tensor:
        """Names need not be unique: they are made so when the graph is written out."""
        weight = value if isinstance(value, Weight) else Weight.of(name, value)
        result = Tensor(weight.dtype, weight.shape)
        self._weights[result] = weight
        self.add(Constant(result, weight, sources=self.sources))
        return result

    def compute(self, shape: Sequence[Dim], body: Callable[[Shape], Scalar]) -> Tensor:
        return self.reduce(shape, (), None, lambda axes, _: body(axes))

    def reduce(
        self,
        shape: Sequence[Dim],
        extents: Sequence[Dim],
        combiner: str | None,
        body: Callable[[Shape, Shape], Scalar],
        may_round: bool = False,
    ) -> Tensor:
        """Each element is `body(axes, reduction_axes)` combined over `extents`."""
        payload = body(loop_vars(shape), loop_vars(extents, len(shape)))
        is_narrow_product = combiner == "mul" and payload.dtype == F32
        if is_narrow_product and index.bounds(index.product(extents))[1] > _MAX_NARROW_FACTORS:
            wide = self.reduce(shape, extents, combiner, lambda *_: scalar.cast(payload, F64))
            return self.compute(shape, lambda i: scalar.cast(wide[i], F32))
        result = Tensor(payload.dtype, tuple(shape))
        combiner = combiner if extents else None
        node = Compute(
            result, payload, tuple(extents), combiner, sources=self.sources, may_round=may_round
        )
        if (elements := self._work_out(node)) is not None:
            values = [x.value for x in elements if isinstance(x, Const)]
            if len(values) == len(elements):
                array = np.array(values, result.dtype)
                return self.constant(array.reshape(cast(tuple[int, ...], result.shape)))
            self._elements[result] = elements
        self.add(node)
        return result

    def update(
        self,
        base: Tensor,
        extents: Sequence[Dim],
        step: Callable[[Tensor, Shape], tuple[Load, Scalar] | tuple[Load, Scalar, Scalar]],
    ) -> Tensor:
        """Stores in order; `step(result, axes)` gives the target, the value and any condition."""
        result = Tensor(base.dtype, base.shape)
        store = step(result, loop_vars(extents))
        target, value = store[0], store[1]
        condition = store[2] if len(store) > 2 else const(True, BOOL)
        self.add(
            Update(result, base, tuple(extents), condition, target, value, sources=self.sources)
        )
        return result

    def known(self, x: Scalar) -> Scalar:
        """`x`, with the elements that are known at compile time put in."""
        return Rewriter(on_load=self._element)(x)

    def array(self, tensor: Tensor) -> np.ndarray | None:
        """The value of a weight, or of a small tensor computed from weights."""
        return self._weights[tensor].load() if tensor in self._weights else None

    def weight(self, tensor: Tensor) -> Weight | None:
        """Like `array`, but reads nothing yet."""
        return self._weights.get(tensor)

    def dim(self, x: Scalar, signed: bool = True) -> Dim:
        """An integer as something that a shape may hold, read at run time if it must be.

        Pass `signed=False` only for a value that cannot be negative.
        """
        value = without_int32(self.known(from_index(as_index(x))), self.check)
        dim = as_index(value)
        if not isinstance(dim, Expr) or not (dim.lookups or len(dim.all_atoms) > _MAX_ATOMS):
            return dim
        symbol = self.fresh_symbol(signed and bool(dim.lookups or not index.is_nonnegative(dim)))
        self.add(Size(symbol, value, sources=self.sources))
        return symbol

    def check(self, condition: Scalar, message: str, *values: Dim | Scalar) -> None:
        """Fails now if the condition is known to be false, and otherwise tests it at run time."""
        condition = self.known(condition)
        shown = tuple(self.known(from_index(as_index(value))) for value in values)
        if not isinstance(condition, Const):
            self.add(Check(condition, message, shown, sources=self.sources))
        elif not condition.value:
            raise FailedCheck(filled(message, [as_index(value) for value in shown]))

    def fresh_symbol(self, signed: bool = False) -> Symbol:
        names = (f"n{serial}" for serial in self._serial)
        return index.symbol(next(n for n in names if n not in self._symbol_names), signed)

    def branch(
        self, condition: Scalar, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
    ) -> Tensors:
        """The branches must return tensors of the same types and ranks."""
        if isinstance(condition := self.known(condition), Const):
            return then() if condition.value else otherwise()
        sources, graphs = self.sources, []
        for build in (then, otherwise):
            with self._nested() as graph:
                graph.outputs = list(build())
            graphs.append(graph)
        pairs = _matching(graphs[0].outputs, graphs[1].outputs)
        outputs, sizes = self._generalise([a for a, _ in pairs], _differences(pairs))
        self.add(If(outputs, sizes, condition, *graphs, sources=sources))
        return outputs

    def loop(
        self,
        initial: Tensors,
        condition: Callable[[Symbol, Tensors], Scalar],
        body: Callable[[Symbol, Tensors], Tensors],
    ) -> Tensors:
        """Both callbacks get the counter and the carried tensors; `condition` adds no nodes.

        The body is built again whenever it turns out to change a dimension.
        """
        sources, counter = self.sources, self.fresh_symbol()
        varying: set[tuple[int, int]] = set()
        while True:
            carried, sizes = self._generalise(initial, varying)
            with self._nested() as graph:
                graph.outputs = list(body(counter, carried))
            if (changed := _differences(_matching(carried, graph.outputs))) <= varying:
                break
            varying |= changed
        test = condition(counter, carried)
        self.add(Loop(carried, sizes, tuple(initial), counter, test, graph, sources=sources))
        return carried

    @contextmanager
    def _nested(self) -> Iterator[Graph]:
        outer, sources, self.graph = self.graph, self.sources, Graph()
        try:
            yield self.graph
        finally:
            self.graph, self.sources = outer, sources

    def _generalise(
        self, tensors: Tensors, varying: set[tuple[int, int]]
    ) -> tuple[tuple[Tensor, ...], tuple[Symbol, ...]]:
        """Like tensors, with a new symbol at each (tensor, axis) of `varying`."""
        sizes = {place: self.fresh_symbol() for place in sorted(varying)}
        general = tuple(
            Tensor(t.dtype, tuple(sizes.get((i, axis), dim) for axis, dim in enumerate(t.shape)))
            for i, t in enumerate(tensors)
        )
        return general, tuple(sizes.values())

    def _element(self, load: Load) -> Scalar:
        offset, tensor = load.offset, load.tensor
        if isinstance(offset, Expr) or not index.is_within(offset, tensor.size):
            return load
        if tensor in self._weights:
            return const(self._weights[tensor].load().flat[offset], tensor.dtype)
        return self._elements[tensor][offset] if tensor in self._elements else load

    def _work_out(self, node: Compute) -> list[Scalar] | None:
        extents = (*node.result.shape, *node.reduction)
        if any(isinstance(extent, Expr) for extent in extents):
            return None
        if math.prod(max(cast(int, extent), 1) for extent in extents) > MAX_TRACKED_ELEMENTS:
            return None
        if any(t not in self._weights and t not in self._elements for t in node.reads()):
            return None
        if node.combiner and node.result.dtype.kind == "f":
            return None  # generated code may combine them in another order
        elements = []
        for position in np.ndindex(cast(tuple[int, ...], node.result.shape)):
            body = node.at(position)
            steps = np.ndindex(cast(tuple[int, ...], node.reduction))
            parts = [self.known(substitute(body, node.reduction_axes, step)) for step in steps]
            if (combiner := node.combiner) is not None:
                start: Scalar = const(identity(combiner, body.dtype), body.dtype)
                parts = [reduce(lambda a, b: apply(combiner, a, b), parts, start)]
            elements += parts
        return (
            elements if all(len(list(walk(x))) <= _MAX_TRACKED_PAYLOAD for x in elements) else None
        )


def _matching(first: Tensors, second: Tensors) -> list[tuple[Tensor, Tensor]]:
    if [(t.dtype, t.rank) for t in first] != [(t.dtype, t.rank) for t in second]:
        kinds = [", ".join(f"{t.dtype} of rank {t.rank}" for t in ts) for ts in (first, second)]
        raise OccError(f"its values are ({kinds[0]}) on one path and ({kinds[1]}) on another")
    return list(zip(first, second))


def _differences(pairs: Sequence[tuple[Tensor, Tensor]]) -> set[tuple[int, int]]:
    return {
        (i, axis)
        for i, (a, b) in enumerate(pairs)
        for axis in range(a.rank)
        if a.shape[axis] != b.shape[axis]
    }
