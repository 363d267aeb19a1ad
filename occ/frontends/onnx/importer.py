"""Translates ONNX graphs node by node."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx

from occ.abi.element_types import native_type
from occ.errors import OccError, blame
from occ.frontends.onnx.functions import FunctionKey, has_body, schema_body, specialised
from occ.frontends.onnx.model_file import ModelFile
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Lowering, Result, find_lowering
from occ.frontends.onnx.schemas import Schema, find_schema
from occ.frontends.onnx.structure import (
    domain_of,
    first_users,
    node_label,
    opsets_of,
    running_order,
)
from occ.frontends.onnx.support import function_key, local_functions, operator_name
from occ.frontends.onnx.tensor_reader import TensorReader
from occ.frontends.onnx.values import AnyValue
from occ.ir.scalar import Tensor
from occ.ops.builder import Builder, Value
from occ.ops.limits import MAX_NESTING, check_shape

Inputs = Sequence[AnyValue | None]


def import_main_graph(
    file: ModelFile, builder: Builder, inputs: Mapping[str, AnyValue]
) -> list[AnyValue]:
    model, reader = file.model, TensorReader(file.path)
    scope = Scope(builder, reader, local_functions(model), opsets_of(model), ChainMap(dict(inputs)))
    return scope.import_graph(model.graph, file.raw_data)


@dataclass(frozen=True)
class Scope:
    """The names that one graph or function body can see. None is an input that was left out."""

    builder: Builder
    reader: TensorReader
    functions: Mapping[FunctionKey, onnx.FunctionProto]
    opsets: Mapping[str, int]
    values: ChainMap[str, AnyValue | None]
    depth: int = 0
    caller: str | None = None  # the node that a schema's function body stands for

    def constant(
        self,
        proto: onnx.TensorProto | onnx.SparseTensorProto,
        name: str,
        raw: memoryview | None = None,
    ) -> Value:
        weight, type = self.reader.read(proto, str(name), raw)
        return self.builder.stored_constant(weight, type)

    def import_graph(
        self, graph: onnx.GraphProto, raw_data: Mapping[str, memoryview]
    ) -> list[AnyValue]:
        dense = [(tensor.name, tensor) for tensor in graph.initializer]
        users = first_users(graph.node)
        for name, proto in (*dense, *((s.values.name, s) for s in graph.sparse_initializer)):
            self.builder.sources = (self.caller or users.get(name, name),)
            with blame(f"initializer {name!r}"):
                self.values[name] = self.constant(proto, name, raw_data.get(name))
        self._import_nodes(graph.node)
        for output in graph.output:
            if self.values.get(output.name) is None:
                raise OccError(f"nothing defines the output {output.name!r}")
        return [value for output in graph.output if (value := self.values[output.name])]

    def call_graph(self, graph: onnx.GraphProto, inputs: Sequence[AnyValue]) -> list[AnyValue]:
        stored = {tensor.name for tensor in graph.initializer}
        names = [info.name for info in graph.input if info.name not in stored]
        if len(names) != len(inputs):
            raise OccError(f"its subgraph has {len(names)} inputs, but is given {len(inputs)}")
        sources = self.builder.sources
        inner = self._inner(self.values.new_child(dict(zip(names, inputs))))
        outputs = inner.import_graph(graph, {})
        self.builder.sources = sources
        return outputs

    def _inner(self, values: ChainMap[str, AnyValue | None]) -> Scope:
        if self.depth == MAX_NESTING:
            raise OccError(f"subgraphs and functions nest past the limit of {MAX_NESTING}")
        return replace(self, values=values, depth=self.depth + 1)

    def _import_nodes(self, nodes: Sequence[onnx.NodeProto]) -> None:
        for position in running_order(nodes, self.values.maps[0]):
            node = nodes[position]
            label = node_label(node, position)
            self.builder.sources = (self.caller or label,)
            with blame(f"node {label!r} ({operator_name(node)})"):
                outputs = self._import_node(node, [self._lookup(name) for name in node.input])
                for k, name in enumerate(node.output):
                    if name and (k >= len(outputs) or outputs[k] is None):
                        raise OccError(f"it gives no output {k}, which the model names {name!r}")
                self.values.update((name, x) for name, x in zip(node.output, outputs) if name)

    def _lookup(self, name: str) -> AnyValue | None:
        if name and name not in self.values:
            raise OccError(f"nothing defines its input {name!r}")
        return self.values[name] if name else None

    def _import_node(self, node: onnx.NodeProto, inputs: Inputs) -> Inputs:
        if (function := self.functions.get(function_key(node))) is not None:
            return self._call(function, node, inputs)
        domain = domain_of(node)
        opset = self.opsets.get(domain, 0)
        schema = find_schema(domain, node.op_type, opset)
        inputs = schema.without_empty_extras(inputs) if schema else inputs
        bound = schema.check(node, inputs) if schema else {}
        if (lowering := find_lowering(domain, node.op_type, opset)) is not None:
            results = self._lower(lowering, Node(node, inputs, schema, self))
            return [self._typed(result, schema, k, bound) for k, result in enumerate(results)]
        if schema is None or not has_body(schema):
            raise OccError("the operator is not supported")
        call = onnx.NodeProto()
        call.CopyFrom(node)
        call.input[:] = [name if x else "" for name, x in zip(node.input, inputs)]
        body = schema_body(schema, call, inputs, self.opsets.get("", opset))
        if not body.node:
            raise OccError("ONNX does not define it for these inputs and attributes")
        return replace(self, caller=self.builder.sources[0])._call(body, node, inputs)

    def _call(self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: Inputs) -> Inputs:
        if len(inputs) > len(function.input):
            raise OccError(f"it has {len(inputs)} inputs, but takes {len(function.input)}")
        arguments = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        inner = self._inner(ChainMap(arguments))
        inner = replace(inner, opsets={**self.opsets, **opsets_of(function)})
        inner._import_nodes(specialised(function, node))
        return [inner.values.get(name) for name in function.output]

    def _lower(self, lowering: Lowering, node: Node) -> Sequence[Result | None]:
        results = lowering(node, *(x.tensor if isinstance(x, Value) else x for x in node.inputs))
        node.refuse_unread_attributes()
        return results[: node.output_count] if isinstance(results, Sequence) else [results]

    def _typed(
        self,
        result: Result | None,
        schema: Schema | None,
        position: int,
        bound: Mapping[str, AnyValue],
    ) -> AnyValue | None:
        if isinstance(result, Tensor):
            like = bound.get(schema.output(position).type_variable or "") if schema else None
            type = like.type if isinstance(like, Value) else native_type(result.dtype)
            result = self.builder.typed(result, type)
        if isinstance(result, Value):
            check_shape(result.tensor.shape)
        return result
