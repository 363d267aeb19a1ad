"""A node of the model, as the function that lowers it sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.element_types import element_type
from occ.frontends.onnx.schemas import Schema
from occ.frontends.onnx.values import AnyValue
from occ.ir.index import Shape
from occ.ir.scalar import Tensor
from occ.ops.axes import normal_axis
from occ.ops.builder import Builder, Value


class Surroundings(Protocol):
    """What a node needs of the graph or function body that holds it."""

    @property
    def builder(self) -> Builder: ...

    def constant(self, proto: onnx.TensorProto, name: str) -> Value: ...

    def call_graph(self, graph: onnx.GraphProto, inputs: Sequence[AnyValue]) -> list[AnyValue]: ...


@dataclass(frozen=True)
class Subgraph:
    proto: onnx.GraphProto
    scope: Surroundings

    def __call__(self, *inputs: AnyValue) -> list[AnyValue]:
        """Adds the graph's nodes wherever the builder stands, and returns its outputs."""
        return self.scope.call_graph(self.proto, inputs)


class Node:
    """An attribute that is absent has the schema's default, or else the one that is passed.

    It is an error for the model to set an attribute that the lowering does not read, unless it
    sets it to its default.
    """

    def __init__(
        self,
        proto: onnx.NodeProto,
        inputs: Sequence[AnyValue | None],
        schema: Schema | None,
        scope: Surroundings,
    ) -> None:
        self.proto, self.inputs, self.op_type = proto, inputs, proto.op_type
        self.build = scope.builder
        self.version = schema.version if schema else 1
        self.output_count = len(proto.output)
        self._schema, self._scope = schema, scope
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread = set(self._attributes)

    def refuse_unread_attributes(self) -> None:
        for name in sorted(self._unread):
            if (value := self.attribute(name)) != self._default(name):
                shown = f" at {_text(value)}" if isinstance(value, bytes | int) else ""
                raise OccError(f"attribute {name!r} is not supported{shown}")

    def refuse_inputs(self, *names: str) -> None:
        """For optional inputs that the lowering lacks."""
        assert self._schema is not None
        for formal, value in zip(self._schema.definition.inputs, self.inputs):
            if formal.name in names and value is not None:
                raise OccError(f"its input {formal.name} is not supported")

    def wants(self, output: int) -> bool:
        return output < self.output_count and bool(self.proto.output[output])

    def input_type(self, position: int) -> ElementType:
        value = self.inputs[position]
        assert isinstance(value, Value)
        return value.type

    def has(self, name: str) -> bool:
        return name in self._attributes

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change the result."""
        self._unread.difference_update(names)

    def integer(self, name: str, default: int | None = None) -> int:
        return self.attribute(name, default)

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.attribute(name, default))

    def real(self, name: str, default: float | None = None) -> float:
        return self.attribute(name, default)

    def integers(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        return tuple(self.attribute(name, default))

    def reals(self, name: str, default: Sequence[float] | None = None) -> tuple[float, ...]:
        return tuple(self.attribute(name, default))

    def text(self, name: str, default: str | None = None) -> str:
        return _text(self.attribute(name, default))

    def texts(self, name: str, default: Sequence[str] | None = None) -> tuple[str, ...]:
        return tuple(map(_text, self.attribute(name, default)))

    def choice(self, name: str, *options: str) -> str:
        """A string that must be one of `options`. The first stands in for a missing default."""
        if (value := self.text(name, options[0])) not in options:
            raise OccError(f"attribute {name!r} is {value!r}, not one of {', '.join(options)}")
        return value

    def element_type(self, name: str, default: ElementType | None = None) -> ElementType:
        """ONNX writes 0 for a type that is not set."""
        code = self.integer(name, default.code if default else None)
        return default if default and not code else element_type(code)

    def tensor(self, name: str) -> Value:
        return self._scope.constant(self.attribute(name), self.proto.output[0])

    def array(self, name: str) -> np.ndarray:
        """A tensor attribute that is needed at compile time."""
        array = self.build.array(self.tensor(name).tensor)
        assert array is not None
        return array

    def graph(self, name: str) -> Subgraph:
        return Subgraph(self.attribute(name), self._scope)

    def axis(self, rank: int, default: int | None = None, name: str = "axis") -> int:
        """An attribute that names an axis, counted from the front."""
        return normal_axis(self.integer(name, default), rank)

    def dims(self, name: str, operand: Tensor | None) -> Shape | None:
        """Integers that are an attribute at old opsets and an input at new ones, if given."""
        if operand is not None:
            return self.build.dims(operand, name)
        return self.integers(name) if self.has(name) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        if name in self._attributes:
            return onnx.helper.get_attribute_value(self._attributes[name])
        if (declared := self._default(name)) is not None:
            return declared
        if default is None:
            raise OccError(f"attribute {name!r} is missing")
        return default

    def _default(self, name: str) -> Any:
        declared = self._schema.attributes.get(name) if self._schema else None
        if declared is None or not declared.default_value.type:
            return None
        return onnx.helper.get_attribute_value(declared.default_value)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
