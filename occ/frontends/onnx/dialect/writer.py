"""Shows a model in the `onnx` dialect, without its large tensors."""

import math
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from occ.abi.signature import TensorSpec
from occ.frontends.onnx.dialect import spelling
from occ.frontends.onnx.interface import declared_shape, input_infos
from occ.frontends.onnx.structure import domain_of, opsets_of, running_order, subgraphs
from occ.ir import mlir
from occ.ir.linalg import marks
from occ.ir.mlir import Operation, Type, Value, ir

_MAX_SHOWN_ELEMENTS = 64
_ENTRY = "main_graph"


def write_dialect(model: onnx.ModelProto, inputs: Sequence[TensorSpec] = ()) -> str:
    """For a model that has been imported already. `inputs` take the place of those it declares."""
    model, context = _typed_outline(model, inputs), mlir.new_context()
    context.allow_unregistered_dialects = True
    with context, ir.Location.unknown():
        module, opsets = ir.Module.create(), opsets_of(model)
        versions = {str(domain or "ai.onnx"): mlir.i64_attr(n) for domain, n in opsets.items()}
        module.operation.attributes[spelling.OPSETS] = ir.DictAttr.get(versions)
        with ir.InsertionPoint(module.body):
            _write_function(model.graph, _Scope(opsets.get("", 0), ChainMap(), ChainMap()))
            mlir.create("onnx.EntryPoint", func=ir.FlatSymbolRefAttr.get(_ENTRY))
        return module.operation.get_asm(assume_verified=True)


def _typed_outline(model: onnx.ModelProto, inputs: Sequence[TensorSpec]) -> onnx.ModelProto:
    """A copy without weights, with its functions expanded and whatever types ONNX can infer."""
    graph, given = model.graph, {spec.name: spec for spec in inputs}
    infos = [
        helper.make_tensor_value_info(spec.name, spec.dtype, spec.shape)
        if (spec := given.get(info.name))
        else info
        for info in input_infos(graph)
    ]
    bare = onnx.GraphProto(
        node=graph.node,
        input=infos,
        output=graph.output,
        value_info=graph.value_info,
        sparse_initializer=graph.sparse_initializer,
        initializer=[
            x if _is_shown(x) else TensorProto(name=x.name, data_type=x.data_type, dims=x.dims)
            for x in graph.initializer
        ],
    )
    _sort(bare)
    outline = onnx.ModelProto(
        ir_version=onnx.IR_VERSION,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=bare,
    )
    with suppress(Exception):  # the dump then has fewer types, which must not stop a compile
        if outline.functions:
            outline = onnx.inliner.inline_local_functions(outline)
        outline = onnx.shape_inference.infer_shapes(outline, data_prop=True)
    return outline


def _sort(graph: onnx.GraphProto) -> None:
    order = running_order(graph.node, ())
    if order != sorted(order):
        nodes = onnx.GraphProto(node=[graph.node[position] for position in order]).node
        del graph.node[:]
        graph.node.extend(nodes)
    for node in graph.node:
        for inner in subgraphs(node):
            _sort(inner)


@dataclass(frozen=True)
class _Scope:
    opset: int
    values: ChainMap[str, Value]
    types: ChainMap[str, onnx.TypeProto]

    def write_graph(self, graph: onnx.GraphProto, op: Operation, region: int = 0) -> list[Value]:
        """Fills a region, and gives the values that it returns."""
        infos = (*graph.value_info, *graph.input, *graph.output)
        known = {info.name: info.type for info in infos if info.type.WhichOneof("value")}
        inner = _Scope(self.opset, self.values.new_child(), self.types.new_child(known))
        names = [info.name for info in input_infos(graph)]
        block = mlir.add_block(op, list(map(inner._type_of, names)), region)
        inner.values.update(zip(names, block.arguments))
        with ir.InsertionPoint(block):
            sparse = [(x.values.name, x) for x in graph.sparse_initializer]
            for name, tensor in (*((x.name, x) for x in graph.initializer), *sparse):
                data = _tensor(tensor)
                with ir.Location.name(str(name)):
                    inner.values[name] = mlir.value("onnx.Constant", [], data.type, value=data)
            for node in graph.node:
                inner._write_node(node)
            results = [inner._value(info.name) for info in graph.output]
            mlir.create("func.return" if op.name == "func.func" else "onnx.Yield", results)
        return results

    def _write_node(self, node: onnx.NodeProto) -> None:
        graphs = {a.name: a.g for a in node.attribute if a.type == AttributeProto.GRAPH}
        attributes = {a.name: _attribute(a) for a in node.attribute if a.name not in graphs}
        if node.name:
            attributes[spelling.NODE_NAME] = ir.StringAttr.get(node.name)
        if domain_of(node) or not onnx.defs.has(node.op_type):
            name = spelling.CUSTOM
            attributes[spelling.CUSTOM_NAME] = ir.StringAttr.get(node.op_type)
            attributes[spelling.CUSTOM_DOMAIN] = ir.StringAttr.get(node.domain)
        elif len(node.output) == 1 and node.op_type in spelling.SINGLE_OUTPUT:
            name = f"onnx.{spelling.SINGLE_OUTPUT[node.op_type]}"
        else:
            name = f"onnx.{spelling.versioned_name(node.op_type, self.opset)}"
        if name == "onnx.Cast" and "to" in attributes:
            attributes["to"] = ir.TypeAttr.get(_element(attributes["to"].value))
        results = [self._type_of(x) if x else ir.NoneType.get() for x in node.output]
        operands = list(map(self._value, node.input))
        order = spelling.REGIONS.get(node.op_type, spelling.BODY) if graphs else ()
        if set(order) != set(graphs):
            attributes[spelling.REGION_NAMES] = marks.strings(order := tuple(graphs))
        op = Operation.create(name, results, operands, attributes, regions=len(graphs))
        for region, key in enumerate(order):
            self.write_graph(graphs[key], op, region)
        self.values.update((x, result) for x, result in zip(node.output, op.results) if x)

    def _value(self, name: str) -> Value:
        if name not in self.values:
            absent = ir.UnitAttr.get()
            self.values[name] = mlir.value("onnx.NoValue", [], ir.NoneType.get(), value=absent)
        return self.values[name]

    def _type_of(self, name: str) -> Type:
        return _type(self.types.get(name, onnx.TypeProto()))


def _write_function(graph: onnx.GraphProto, scope: _Scope) -> None:
    function = mlir.function(_ENTRY, [], public=True)
    results = scope.write_graph(graph, function)
    arguments = function.regions[0].blocks[0].arguments
    type = ir.FunctionType.get([x.type for x in arguments], [x.type for x in results])
    function.attributes["function_type"] = ir.TypeAttr.get(type)
    for key, infos in (("arg_attrs", input_infos(graph)), ("res_attrs", graph.output)):
        function.attributes[key] = ir.ArrayAttr.get(list(map(_names, infos)))


def _names(info: onnx.ValueInfoProto) -> ir.Attribute:
    texts = {spelling.NAME: info.name}
    dims = enumerate(declared_shape(info) or ())
    if named := [f"{k}:{dim}" for k, dim in dims if isinstance(dim, str) and dim != "?"]:
        texts[spelling.DIMENSION_NAMES] = ",".join(named)
    return ir.DictAttr.get({key: ir.StringAttr.get(text) for key, text in texts.items()})


def _element(code: int) -> Type:
    return Type.parse(spelling.ELEMENTS.get(code, "f32"))  # onnx-mlir's stand-in for unknown


def _type(proto: onnx.TypeProto) -> Type:
    if proto.HasField("sequence_type"):
        return Type.parse(f"!onnx.Seq<{_type(proto.sequence_type.elem_type)}>")
    if proto.HasField("optional_type"):
        return Type.parse(f"!onnx.Opt<{_type(proto.optional_type.elem_type)}>")
    element = _element(proto.tensor_type.elem_type)
    if (shape := declared_shape(onnx.ValueInfoProto(type=proto))) is None:
        return ir.UnrankedTensorType.get(element)
    return ir.RankedTensorType.get(
        [dim if isinstance(dim, int) else mlir.DYNAMIC for dim in shape], element
    )


def _attribute(proto: AttributeProto) -> Any:
    def single(value: Any, integer: Type) -> ir.Attribute:
        match value:
            case int():
                return ir.IntegerAttr.get(integer, value)
            case float():
                return ir.FloatAttr.get_f32(value)
            case bytes() | str():
                return ir.StringAttr.get(value)
            case onnx.TypeProto():
                return ir.TypeAttr.get(_type(value))
            case TensorProto() | onnx.SparseTensorProto():
                return _tensor(value)
        return ir.UnitAttr.get()

    value = helper.get_attribute_value(proto)
    if isinstance(value, list):
        return ir.ArrayAttr.get([single(x, ir.IntegerType.get_signless(64)) for x in value])
    return single(value, ir.IntegerType.get_signed(64))


def _is_shown(tensor: TensorProto) -> bool:
    is_here = tensor.data_location != TensorProto.EXTERNAL
    return is_here and 0 <= math.prod(tensor.dims) <= _MAX_SHOWN_ELEMENTS


def _tensor(proto: TensorProto | onnx.SparseTensorProto) -> Any:
    dense = proto if isinstance(proto, TensorProto) else proto.values
    type = ir.RankedTensorType.get([max(n, 0) for n in proto.dims], _element(dense.data_type))
    if dense is proto and _is_shown(dense):
        with suppress(ValueError, TypeError, KeyError):  # in a branch that is never taken
            array = np.ascontiguousarray(numpy_helper.to_array(dense))
            bits = array if array.dtype == bool else array.view(f"u{array.itemsize}")
            return ir.DenseElementsAttr.get(bits, type=type)
    return ir.Attribute.parse(f"dense_resource<__elided__> : {type}")
