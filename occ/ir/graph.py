"""A program on tensors, as the passes see it.

This is linalg on tensors in Python objects: `occ.ir.linalg` writes a graph as MLIR and reads it
back. Nodes run in list order. Shapes hold only numbers and symbols, and a nested graph may read
whatever was defined before the node that holds it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

from occ.ir.index import Dim, Shape, Symbol, loop_vars
from occ.ir.rewrite import renaming, substitute
from occ.ir.scalar import Load, Scalar, Tensor
from occ.ir.weights import Weight

# How a node runs, by the names in docs/schedules.md. `occ.schedule` gives them their meaning.
Schedule: TypeAlias = Mapping[str, Any]


@dataclass
class Graph:
    inputs: list[Tensor] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node, each before those nested in it."""
        for node in self.nodes:
            yield node
            for graph in node.graphs:
                yield from graph.walk()

    def scopes(self) -> list[Graph]:
        """This graph and all those nested in it, outermost first."""
        return [self, *(graph for node in self.walk() for graph in node.graphs)]

    def users(self) -> dict[Tensor, list[Node | None]]:
        """This graph's nodes that read each tensor, and None for a tensor that it returns."""
        users: dict[Tensor, list[Node | None]] = {}
        for node in self.nodes:
            for tensor in node.reads():
                users.setdefault(tensor, []).append(node)
        for tensor in self.outputs:
            users.setdefault(tensor, []).append(None)
        return users

    def copy(self) -> Graph:
        """One that a pass can change without changing this."""
        nodes = [
            replace(node, **{name: getattr(node, name).copy() for name in node._graphs})
            for node in self.nodes
        ]
        return Graph(list(self.inputs), nodes, list(self.outputs))

    def rename(self, tensors: Mapping[Tensor, Tensor]) -> None:
        self.nodes = [node.renamed(tensors) for node in self.nodes]
        self.outputs = [tensors.get(tensor, tensor) for tensor in self.outputs]


@dataclass(frozen=True, eq=False)
class Node:
    """Subclasses list the names of their fields that hold payloads, tensors and graphs."""

    sources: tuple[str, ...] = field(default=(), kw_only=True)  # the model's nodes behind this one
    schedule: Schedule = field(default_factory=dict, kw_only=True)

    _scalars = _operands = _graphs = tuple[str, ...]()

    @property
    def results(self) -> tuple[Tensor, ...]:
        return ()

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The symbols that get their values here."""
        return ()

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return self._gather(self._scalars)

    @property
    def operands(self) -> tuple[Tensor, ...]:
        """The tensors taken whole, rather than element by element in a payload."""
        return self._gather(self._operands)

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return self._gather(self._graphs)

    @cached_property
    def loads(self) -> tuple[Load, ...]:
        return tuple(dict.fromkeys(load for scalar in self.scalars for load in scalar.loads))

    def reads(self) -> list[Tensor]:
        """The tensors from outside the node that it or its nested graphs read."""
        read = [*self.operands, *(load.tensor for load in self.loads)]
        own = set(self.results)
        for graph in self.graphs:
            read += [tensor for node in graph.nodes for tensor in node.reads()] + graph.outputs
            own.update(tensor for node in graph.nodes for tensor in node.results)
        return [tensor for tensor in dict.fromkeys(read) if tensor not in own]

    def rewritten(self, rewrite: Callable[[Scalar], Scalar]) -> Self:
        """The node with each of its own payloads passed through `rewrite`."""
        return self._map(self._scalars, rewrite)

    def renamed(self, tensors: Mapping[Tensor, Tensor]) -> Self:
        """The node reading other tensors of the same shapes. Nested graphs change in place."""
        if not any(tensor in tensors for tensor in self.reads()):
            return self
        for graph in self.graphs:
            graph.rename(tensors)
        return self.rewritten(renaming(tensors))._map(self._operands, lambda t: tensors.get(t, t))

    def _gather(self, names: Sequence[str]) -> tuple:
        values = (getattr(self, name) for name in names)
        return tuple(x for v in values for x in (v if isinstance(v, tuple) else (v,)))

    def _map(self, names: Sequence[str], change: Callable) -> Self:
        old = {name: getattr(self, name) for name in names}
        new: dict[str, Any] = {
            k: tuple(map(change, v)) if isinstance(v, tuple) else change(v) for k, v in old.items()
        }
        return self if new == old else replace(self, **new)


@dataclass(frozen=True, eq=False)
class Producer(Node):
    result: Tensor

    @property
    def results(self) -> tuple[Tensor, ...]:
        return (self.result,)


@dataclass(frozen=True, eq=False)
class Constant(Producer):
    weight: Weight


@dataclass(frozen=True, eq=False)
class Compute(Producer):
    """A `linalg.generic`: `result[axes] = body`, or `body` combined over `reduction_axes`."""

    body: Scalar
    reduction: Shape = ()
    combiner: str | None = None  # one of `semantics.COMBINERS`, if there is a reduction
    role: str = field(default="", kw_only=True)  # why a pass made it, which names its kernel
    may_round: bool = field(default=False, kw_only=True)  # the model allows int8 activations here

    _scalars = ("body",)

    @cached_property
    def axes(self) -> Shape:
        return loop_vars(self.result.shape)

    @cached_property
    def reduction_axes(self) -> Shape:
        return loop_vars(self.reduction, self.result.rank)

    def at(self, indices: Sequence[Dim]) -> Scalar:
        """The body at one element of the result."""
        return substitute(self.body, self.axes, indices)


@dataclass(frozen=True, eq=False)
class Update(Producer):
    """Starts from `base`, then in row-major order over `extents`: `if condition: target = value`.

    `target` is an element of the result. All three payloads may read the result as it stands, and
    `target` and `value` are evaluated only where the condition holds.
    """

    base: Tensor
    extents: Shape
    condition: Scalar
    target: Load
    value: Scalar

    _scalars, _operands = ("condition", "target", "value"), ("base",)


@dataclass(frozen=True, eq=False)
class Size(Node):
    """Gives a symbol an int64 value computed from data, so that shapes can depend on it."""

    symbol: Symbol
    value: Scalar

    _scalars = ("value",)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return (self.symbol,)


@dataclass(frozen=True, eq=False)
class Draw(Node):
    """Gives a signed symbol the 64 bits from which random numbers are computed.

    If it is seeded, they count the runs that the context has finished. If not, they come from the
    system each time. Either way, nothing that depends on the symbol is the same in every run.
    """

    symbol: Symbol
    is_seeded: bool

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return (self.symbol,)


@dataclass(frozen=True, eq=False)
class Check(Node):
    """Ends the run with `message` unless the condition holds. Up to two int64s fill its `{}`s."""

    condition: Scalar
    message: str
    values: tuple[Scalar, ...] = ()

    _scalars = ("condition", "values")


@dataclass(frozen=True, eq=False)
class Region(Node):
    """A node whose result shapes may be known only once it has run.

    Each of `sizes` is a whole dimension of one of `outputs`, and takes that dimension's value.
    """

    outputs: tuple[Tensor, ...]
    sizes: tuple[Symbol, ...]

    @property
    def results(self) -> tuple[Tensor, ...]:
        return self.outputs

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self.sizes


@dataclass(frozen=True, eq=False)
class If(Region):
    condition: Scalar
    then: Graph
    otherwise: Graph

    _scalars, _graphs = ("condition",), ("then", "otherwise")


@dataclass(frozen=True, eq=False)
class Loop(Region):
    """While the condition holds, replaces `outputs`, which start as `initial`, with the body's.

    The condition and the body read `outputs` as they stand, and `counter`, which counts from 0.
    """

    initial: tuple[Tensor, ...]
    counter: Symbol
    condition: Scalar
    body: Graph

    _scalars, _operands, _graphs = ("condition",), ("initial",), ("body",)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return (*self.sizes, self.counter)


@dataclass(frozen=True, eq=False)
class Foreign(Region):
    """A call to MLIR that has no form here. `module` is text that defines `function` on tensors."""

    arguments: tuple[Tensor, ...]
    module: str
    function: str

    _operands = ("arguments",)


@dataclass(frozen=True, eq=False)
class Prediction(Region):
    """A call to a Core ML program, on the bits of float16 tensors of known shapes.

    The first three arguments are the bytes of the program's digest, specification and weights.
    """

    arguments: tuple[Tensor, ...]

    _operands = ("arguments",)


@dataclass(frozen=True, eq=False)
class Kernel(Node):
    """Stages that run as one function. Only the last one's result is seen outside."""

    name: str
    stages: tuple[Compute, ...]

    @property
    def results(self) -> tuple[Tensor, ...]:
        return self.stages[-1].results

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return tuple(stage.body for stage in self.stages)

    def reads(self) -> list[Tensor]:
        own = {stage.result for stage in self.stages}
        return [tensor for tensor in super().reads() if tensor not in own]

    def rewritten(self, rewrite: Callable[[Scalar], Scalar]) -> Self:
        return self._map(("stages",), lambda stage: stage.rewritten(rewrite))


def stages_of(node: Node | None) -> tuple[Compute, ...]:
    return node.stages if isinstance(node, Kernel) else (node,) if isinstance(node, Compute) else ()


def copy_of(tensor: Tensor) -> Compute:
    return Compute(Tensor(tensor.dtype, tensor.shape), tensor[loop_vars(tensor.shape)])


def merged_sources(*nodes: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source for node in nodes for source in node.sources))
