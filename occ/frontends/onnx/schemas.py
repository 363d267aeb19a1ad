"""Checks a node against the definition of its operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx
from onnx.defs import OpSchema

from occ.errors import OccError
from occ.frontends.onnx.extensions import extension_schema
from occ.frontends.onnx.values import AnyValue, schema_type

_Option = OpSchema.FormalParameterOption


@dataclass(frozen=True)
class Parameter:
    name: str
    type_variable: str | None  # None where each of a variadic's values has a type of its own
    types: frozenset[str]
    optional: bool


class Schema:
    """An `OpSchema`, with what every node needs copied out of it once."""

    def __init__(self, definition: OpSchema) -> None:
        self.definition = definition
        self.version = definition.since_version
        self.attributes: dict[str, Any] = definition.attributes
        self._inputs = [_parameter(formal) for formal in definition.inputs]
        self._outputs = [_parameter(formal) for formal in definition.outputs]

    def output(self, position: int) -> Parameter:
        return self._outputs[min(position, len(self._outputs) - 1)]

    def without_empty_extras(self, inputs: Sequence[AnyValue | None]) -> Sequence[AnyValue | None]:
        """ONNX Runtime's operators gain inputs without a new version. Tools write them as empty."""
        most = self.definition.max_input
        return inputs[:most] if all(x is None for x in inputs[most:]) else inputs

    def check(self, node: onnx.NodeProto, inputs: Sequence[AnyValue | None]) -> dict[str, AnyValue]:
        """Returns an input for each type variable that the inputs bind."""
        definition = self.definition
        _check_count("inputs", len(inputs), definition.min_input, definition.max_input)
        most = definition.max_output
        outputs = node.output if any(node.output[most:]) else node.output[:most]
        _check_count("outputs", len(outputs), definition.min_output, most)
        for attribute in node.attribute:
            if (declared := self.attributes.get(attribute.name)) is None:
                raise OccError(f"it has no attribute {attribute.name!r} at this opset")
            if attribute.type != int(declared.type):
                raise OccError(f"attribute {attribute.name!r} must be {declared.type.name.lower()}")
        bound: dict[str, AnyValue] = {}
        for position, value in enumerate(inputs):
            formal = self._inputs[min(position, len(self._inputs) - 1)]
            if value is None:
                if not formal.optional:
                    raise OccError(f"its input {formal.name} is missing")
            elif schema_type(value) not in formal.types:
                raise OccError(f"its input {formal.name} cannot be {schema_type(value)}")
            elif formal.type_variable:
                first = schema_type(bound.setdefault(formal.type_variable, value))
                if first != schema_type(value):
                    raise OccError(f"its inputs differ in type: {first} and {schema_type(value)}")
        return bound


@cache
def find_schema(domain: str, name: str, opset: int) -> Schema | None:
    try:
        return Schema(onnx.defs.get_schema(name, opset, domain))
    except (onnx.defs.SchemaError, TypeError):
        definition = extension_schema(domain, name)
        return Schema(definition) if definition else None


def _parameter(formal: OpSchema.FormalParameter) -> Parameter:
    variable = formal.type_str if formal.is_homogeneous else None
    return Parameter(
        formal.name, variable, frozenset(formal.types), formal.option == _Option.Optional
    )


def _check_count(what: str, count: int, low: int, high: int) -> None:
    if not low <= count <= high:
        allowed = low if low == high else f"at least {low}" if count < low else f"at most {high}"
        raise OccError(f"it has {count} {what}, but takes {allowed}")
