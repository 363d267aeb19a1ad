"""Writes an FX graph of ATen operations in the `torch` dialect, with its weights left out.

torch-mlir's own importer copies every weight, and has no form for a branch or for much of the
arithmetic on sizes.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import torch
from torch.fx import Graph, Node

from occ.errors import OccError
from occ.frontends.pytorch import places
from occ.frontends.pytorch.decompose import functional_name
from occ.frontends.pytorch.element_types import spelling_of
from occ.frontends.pytorch.guards import Term, described, sizes_of
from occ.frontends.pytorch.literals import Resource, Sources
from occ.frontends.pytorch.operations import (
    constant,
    create,
    edge_type,
    fixed_size,
    from_edge,
    listed,
    memory_order,
    number_operation,
    number_type,
    to_edge,
    type_of,
)
from occ.frontends.pytorch.private import OpOverload, schema_of
from occ.ir import mlir, torch_dialect
from occ.ir.linalg import marks
from occ.ir.mlir import Module, Operation, Type, Value, ir
from occ.ir.torch_dialect import TensorType
from occ.runtime.tensors import as_array

_ON_NUMBERS = {"truediv": "div", "mod": "remainder", "trunc": "Int", "sym_int": "Int"}
_ON_NUMBERS |= {"sym_float": "Float", "sym_not": "__not__", "and_": "__and__", "or_": "__or__"}
_ON_NUMBERS |= {"sym_max": "max", "sym_min": "min", "sym_sqrt": "sqrt", "_sym_sqrt": "sqrt"}


@dataclass(frozen=True)
class Function:
    graph: Graph
    inputs: Mapping[Node, str]
    constants: Mapping[Node, Any]  # the other placeholders: weights, and fixed arguments
    outputs: Sequence[tuple[str, Node]]
    shapes: Mapping[Node, Sequence[int | str]] = field(default_factory=dict)  # to name dimensions
    guards: Sequence[Term] = ()
    cases: Sequence[tuple[Term, "Function"]] = ()  # the first whose size is 1 runs instead


def write_function(
    function: Function, sources: Sources | None = None
) -> tuple[Module, Operation, dict[str, Resource]]:
    """Also gives the arrays behind the module's resources."""
    context = mlir.new_context()
    torch_dialect.register(context)
    with context, ir.Location.unknown():
        module, writer = Module.create(), _Writer(sources or {})
        traced = [node.meta["val"] for node in function.inputs]
        inputs = [edge_type(type_of(x)) for x in traced]
        with ir.InsertionPoint(module.body):
            op = mlir.function("main", [], public=True)
        with ir.InsertionPoint(block := mlir.add_block(op, inputs)):
            writer.write_weights(function)
            arguments = list(map(from_edge, block.arguments, traced))
            results = list(map(to_edge, writer.write_body(function, arguments)))
            mlir.create("func.return", results)
        type_ = ir.FunctionType.get(inputs, [result.type for result in results])
        op.attributes["function_type"] = ir.TypeAttr.get(type_)
        op.attributes["arg_attrs"] = _input_attributes(function)
        names = ({marks.NAME: ir.StringAttr.get(name)} for name, _ in function.outputs)
        op.attributes["res_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, names)))
    return module, op, writer.weights


def _input_attributes(function: Function) -> ir.Attribute:
    """Dimensions that export has found to be equal get one name."""
    symbols: dict[Any, str] = {}
    attributes = []
    for node, name in function.inputs.items():
        given, shape = function.shapes.get(node), getattr(node.meta["val"], "shape", ())
        dims = [
            symbols.setdefault(size.node.expr, str(given[axis]) if given else f"{name}_dim{axis}")
            for axis, size in enumerate(shape)
            if fixed_size(size) is None
        ]
        own = {marks.NAME: ir.StringAttr.get(name)}
        attributes.append(
            ir.DictAttr.get(own | ({marks.DIMS: marks.strings(dims)} if dims else {}))
        )
    return ir.ArrayAttr.get(attributes)


class _Writer:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.values: dict[Node, Any] = {}  # a node with several results has a list
        self.weights: dict[str, Resource] = {}
        self._constants: dict[Node, Any] = {}
        self._literals: dict[tuple, Value] = {}

    def write_weights(self, function: Function) -> None:
        self._constants |= function.constants
        for node, value in function.constants.items():
            if isinstance(value, torch.Tensor) and node.users:
                self.values[node] = self._literal(node.name, value)
        for _, case in function.cases:
            self.write_weights(case)

    def write_body(self, function: Function, arguments: Sequence[Value]) -> list[Value]:
        self.values.update(zip(function.inputs, arguments))
        if function.cases:
            return self._first_case(function, arguments)
        for guard in function.guards:
            with ir.Location.name(", ".join(function.inputs.values()) or "the model"):
                self._check(self.operand(guard), described(guard, function.inputs))
        self.write_nodes(function.graph)
        return [self.operand(node) for _, node in function.outputs]

    def write_nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op != "call_function":
                continue
            line = places.source_line(node)
            with ir.Location.name(
                places.label(places.checked(node)), line and ir.Location.file(*line, 0)
            ):
                try:
                    self.values[node] = self._write(node)
                except OccError as error:
                    place = f"{line[0]}:{line[1]}: " if line else ""
                    name = str(node.target).removesuffix(".default")
                    raise OccError(f"{place}{name}: {error.message}", error.hint) from None

    def operand(self, x: Any, formal: Any = None) -> Value:
        match x:
            case Node() if x in self.values:
                return self.values[x]
            case Node(op="get_attr"):
                return self._literal(x.name, _attribute(x), is_shared=False)
            case Node():
                return self.operand(self._constants.get(x), formal)
            case tuple([str(name), *operands]):
                return number_operation(name, list(map(self.operand, operands)))
            case list() | tuple():
                return listed(list(map(self.operand, x)), formal)
        return constant(x)

    def _check(self, condition: Value, words: str) -> None:
        message = ir.StringAttr.get(f"the model was traced for sizes where {words}")
        mlir.create("torch.runtime.assert", [condition], message=message)

    def _first_case(self, function: Function, arguments: Sequence[Value]) -> list[Value]:
        (size, case), *others = function.cases
        types = [_of_any_size(type_of(node.meta["val"])) for _, node in function.outputs]
        op = mlir.create("torch.prim.If", [self.operand(("eq", size, 1))], types, regions=2)
        with ir.InsertionPoint(mlir.add_block(op, region=0)):
            fixed = [self._narrowed(x, node.meta["val"]) for x, node in zip(arguments, case.inputs)]
            results = self.write_body(case, fixed)
            nodes = zip(results, case.outputs, function.outputs)
            results = [self._widened(x, own, general, size) for x, (_, own), (_, general) in nodes]
            mlir.create("torch.prim.If.yield", _as_types(results, types))
        with ir.InsertionPoint(mlir.add_block(op, region=1)):
            results = self.write_body(replace(function, cases=others), arguments)
            mlir.create("torch.prim.If.yield", _as_types(results, types))
        return list(op.results)

    def _narrowed(self, x: Value, traced: torch.Tensor) -> Value:
        """Unlike a cast, an operation gives its result the fixed sizes of its type."""
        if x.type == type_of(traced):
            return x
        return create("aten.alias", [x], [type_of(traced)]).result

    def _widened(self, x: Value, own: Node, general: Node, size: Term) -> Value:
        """Gives a case's result the symbolic size that is 1 there, so that it keeps its name."""
        if not TensorType.of(x.type):
            return x
        symbols = {term: symbol for symbol, term in sizes_of([size[1], general])}
        sizes = [
            size if fixed == 1 and symbols.get(("size", general, axis)) == symbols[size] else -1
            for axis, fixed in enumerate(map(fixed_size, own.meta["val"].shape))
        ]
        operands = [x, self.operand(sizes), constant(False)]
        return create("aten.expand", operands, [_of_any_size(x.type)]).result

    def _write(self, node: Node) -> Any:
        target, args, result = node.target, node.args, node.meta.get("val")
        if isinstance(target, OpOverload):
            return self._operation(node, target, result)
        if target is operator.getitem:
            return self.values[args[0]][args[1]]
        if target is torch.ops.higher_order.cond:
            return self._branch(result, *args)
        if target is torch.ops.higher_order.while_loop:
            return self._loop(result, *args)
        if target is torch.sym_sum:
            terms = args[0] if isinstance(args[0], list | tuple) else args
            return self.operand(reduce(lambda a, b: ("add", a, b), terms))
        if not number_type(result):
            raise OccError("the operation is not supported")
        name = _ON_NUMBERS.get(target.__name__, target.__name__)
        return number_operation(name, list(map(self.operand, args)), type_of(result))

    def _operation(self, node: Node, target: OpOverload, result: Any) -> Any:
        formals, returns = schema_of(target).arguments, schema_of(target).returns
        given = dict(zip((formal.name for formal in formals), node.args)) | node.kwargs
        operands = [self.operand(given.get(f.name, f.default_value), f.type) for f in formals]
        name = functional_name(node)
        if name == "aten.as_strided":
            operands[0] = self._in_memory_order(_whole_memory(node.args[0]))
            if given.get("storage_offset") is None:
                operands[3] = constant(_offset_of(node.args[0]))
        elif name == "aten.as_strided_scatter" and not _is_row_major(node.args[0].meta["val"]):
            raise OccError("its tensor is not contiguous", ".contiguous() it first")
        if len(returns) == 1 and isinstance(result, list | tuple):
            parts = create(name, operands, [Type.parse("!torch.list<vtensor>")]).results
            return list(
                mlir.create("torch.prim.ListUnpack", parts, list(map(type_of, result))).results
            )
        results = [result] if len(returns) == 1 else result or ()
        values = list(create(name, operands, list(map(type_of, results))).results)
        return values[0] if len(returns) == 1 else values

    def _in_memory_order(self, node: Node) -> Value:
        """The dialect's tensors have no strides, so the traced ones are spelt out."""
        traced = node.meta["val"]
        order = memory_order(traced)
        if not _is_row_major(traced.permute(order)):
            raise OccError("its tensor is only a part of some memory", ".clone() it first")
        operands = [self.values[node], self.operand(order)]
        return create("aten.permute", operands, [type_of(traced.permute(order))]).result

    def _branch(self, results: Any, condition: Any, then: Node, otherwise: Node, args: Any) -> list:
        operands, types = list(map(self.operand, args)), list(map(type_of, results))
        op = mlir.create("torch.prim.If", [self._truth(self.operand(condition))], types, regions=2)
        for region, graph in enumerate((then, otherwise)):
            with ir.InsertionPoint(mlir.add_block(op, region=region)):
                mlir.create("torch.prim.If.yield", _as_types(self._inlined(graph, operands), types))
        return list(op.results)

    def _loop(self, results: Any, test: Node, body: Node, carried: Any, others: Any) -> list:
        def goes_on(state: Sequence[Value]) -> Value:
            return self._truth(*self._inlined(test, [*state, *fixed]))

        initial, fixed = list(map(self.operand, carried)), list(map(self.operand, others))
        most, types = constant(2**63 - 1), list(map(type_of, results))
        operands = [most, goes_on(initial), *_as_types(initial, types)]
        op = mlir.create("torch.prim.Loop", operands, types, regions=1)
        with ir.InsertionPoint(block := mlir.add_block(op, [most.type, *types])):
            state = _as_types(self._inlined(body, [*list(block.arguments)[1:], *fixed]), types)
            mlir.create("torch.prim.Loop.condition", [goes_on(state), *state])
        return list(op.results)

    def _inlined(self, attribute: Node, arguments: Sequence[Value]) -> list[Value]:
        graph = _attribute(attribute).graph
        self.values.update(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        self.write_nodes(graph)
        results = graph.output_node().args[0]
        return list(map(self.operand, results if isinstance(results, list | tuple) else [results]))

    def _truth(self, x: Value) -> Value:
        truth = type_of(True)
        return x if x.type == truth else create("aten.Bool.Tensor", [x], [truth]).result

    def _literal(self, name: str, tensor: torch.Tensor, is_shared: bool = True) -> Value:
        """Tied weights are one tensor under several names."""
        name = re.sub(r"^[pbc]_(model_)?", "", name.encode("ascii", "ignore").decode())
        if tensor.is_meta or tensor.layout != torch.strided or tensor.is_quantized:
            raise OccError(f"the weight '{name}' is not a dense tensor that holds its data")
        if tensor.is_complex():
            pairs = torch.view_as_real(tensor.resolve_conj())
            return from_edge(self._literal(name, pairs, is_shared), tensor)
        key = (tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype)
        if is_shared and key in self._literals:
            return self._literals[key]
        element = spelling_of(tensor.dtype)
        while not name.isidentifier() or name in self.weights:
            name = f"w{len(self.weights)}_{name}"
        self.weights[name] = self._sources.get(tensor.data_ptr()) or as_array(tensor.detach().cpu())
        builtin = "x".join(map(str, (*tensor.shape, element)))
        attribute = ir.Attribute.parse(f"dense_resource<{name}> : tensor<{builtin}>")
        value = mlir.value("torch.vtensor.literal", [], type_of(tensor), value=attribute)
        return self._literals.setdefault(key, value) if is_shared else value


def _is_row_major(traced: torch.Tensor) -> bool:
    return traced.storage_offset() == 0 and traced.is_contiguous()


def _offset_of(node: Node) -> int:
    if (offset := fixed_size(node.meta["val"].storage_offset())) is None:
        raise OccError("its tensor starts at a symbolic offset", ".clone() it first")
    return offset


def _whole_memory(node: Node) -> Node:
    """The tensor of which the node is a view, or else itself."""
    part = node.args[0] if node.target is operator.getitem else node
    if not (isinstance(part.target, OpOverload) and part.target.is_view):
        return node
    own, source = node.meta["val"], part.args[0].meta["val"]
    is_shared = own.untyped_storage() is source.untyped_storage() and own.dtype == source.dtype
    return _whole_memory(part.args[0]) if is_shared else node


def _attribute(node: Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def _of_any_size(type_: Type) -> Type:
    tensor = TensorType.of(type_)
    return Type.parse(str(replace(tensor, shape=(None,) * len(tensor.shape)))) if tensor else type_


def _as_types(values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    return [
        x if x.type == type_ else mlir.value("torch.tensor_static_info_cast", [x], type_)
        for x, type_ in zip(values, types, strict=True)
    ]
