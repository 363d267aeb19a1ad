"""Finds the body of an operator that is defined in terms of others."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from occ.errors import OccError
from occ.frontends.onnx.schemas import Schema
from occ.frontends.onnx.structure import all_nodes
from occ.frontends.onnx.values import AnyValue
from occ.ops.builder import Value

FunctionKey = tuple[str, str, str]  # domain, name and overload


def has_body(schema: Schema) -> bool:
    definition: Any = schema.definition
    return definition.has_function or definition.has_context_dependent_function


def schema_body(
    schema: Schema, node: onnx.NodeProto, inputs: Sequence[AnyValue | None], opset: int
) -> onnx.FunctionProto:
    """The body for the newest opset that the model allows, with the schema's defaults."""
    definition: Any = schema.definition
    fixed = definition.function_opset_versions
    versions = fixed or definition.context_dependent_function_opset_versions
    version = max((v for v in versions if v <= opset), default=min(versions))
    if fixed:
        data = definition.get_function_with_opset_version(version)
    else:
        types = [_type_proto(value).SerializeToString() for value in inputs]
        try:
            data = definition.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        except (onnx.shape_inference.InferenceError, RuntimeError) as error:
            raise OccError(str(error).removeprefix("[ShapeInferenceError] ")) from error
    body = onnx.FunctionProto.FromString(data)
    for name, declared in schema.attributes.items():
        if declared.default_value.type:
            body.attribute_proto.append(declared.default_value)
            body.attribute_proto[-1].name = name
    return body


def specialised(function: onnx.FunctionProto, call: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """The function's nodes, with the call's attributes in place of references to them."""
    given: Mapping[str, onnx.AttributeProto] = {
        attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)
    }
    nodes = onnx.GraphProto(node=function.node).node
    for node in list(all_nodes(nodes)):
        for position, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                del node.attribute[position]
    return nodes


def _type_proto(value: AnyValue | None) -> onnx.TypeProto:
    if not isinstance(value, Value):
        return onnx.TypeProto()
    shape = [dim if isinstance(dim, int) else str(dim) for dim in value.tensor.shape]
    return onnx.helper.make_tensor_type_proto(value.type.code, shape)
