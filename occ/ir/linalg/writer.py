"""Writes a graph as a module of linalg on tensors."""

import re
from collections.abc import Sequence
from functools import singledispatchmethod

from occ.abi.element_types import element_type
from occ.abi.signature import Signature, TensorSpec
from occ.ir import mlir
from occ.ir.graph import (
    Check,
    Compute,
    Constant,
    Draw,
    Foreign,
    Graph,
    If,
    Kernel,
    Loop,
    Node,
    Prediction,
    Region,
    Size,
    Update,
)
from occ.ir.index import Symbol, var
from occ.ir.linalg import marks
from occ.ir.linalg.generic import write_compute
from occ.ir.linalg.scope import Scope
from occ.ir.linalg.symbols import move_symbols
from occ.ir.linalg.types import cast_tensor, find_type, tensor_type
from occ.ir.mlir import Module, Operation, Type, Value, ir
from occ.ir.outline import Outline, outline
from occ.ir.scalar import Const, Tensor
from occ.ir.weights import Weight

ENTRY = "main"
_MAX_NAME = 80


def write_graph(graph: Graph, signature: Signature) -> tuple[Module, dict[str, Weight]]:
    """The module, and the weights of its globals by name."""
    with mlir.new_context(), ir.Location.unknown():
        writer = _Writer()
        writer.write_entry(graph, signature)
    return writer.module, writer.weights


class _Writer:
    """The module holds the entry first, then the functions that it calls, then the weights."""

    def __init__(self) -> None:
        self.module = Module.create()
        self.weights: dict[str, Weight] = {}
        self._serials = {ENTRY: 0}
        self._names: dict[object, str] = {}
        self._foreign: dict[tuple[str, str], tuple[str, ir.FunctionType]] = {}

    def write_entry(self, graph: Graph, signature: Signature) -> None:
        inputs, outputs = _types(graph.inputs), _types(graph.outputs)
        with ir.InsertionPoint(self.module.body):
            entry = mlir.function(ENTRY, inputs, outputs, public=True)
        entry.attributes["arg_attrs"] = _describe(signature.inputs, inputs)
        entry.attributes["res_attrs"] = _describe(signature.outputs, outputs)
        with ir.InsertionPoint(block := mlir.add_block(entry, inputs)):
            scope = Scope(block)
            symbols = [dim for t in graph.inputs for dim in t.shape if isinstance(dim, Symbol)]
            scope.bind_tensors(graph.inputs, list(block.arguments), symbols)
            mlir.create("func.return", self._write_nodes(graph, scope, outputs))
        with ir.InsertionPoint(self.module.body):
            for name, weight in self.weights.items():
                mlir.create(
                    "ml_program.global",
                    sym_name=ir.StringAttr.get(name),
                    sym_visibility=ir.StringAttr.get("private"),
                    type=ir.TypeAttr.get(tensor_type(weight.dtype, weight.shape)),
                    value=ir.Attribute.parse("#ml_program.extern"),
                )

    def _write_nodes(self, graph: Graph, scope: Scope, types: Sequence[Type]) -> list[Value]:
        for node in graph.nodes:
            op = self._write(node, scope)
            if node.sources:
                op.attributes[marks.SOURCES] = marks.strings(node.sources)
        return _cast_all(graph.outputs, types, scope)

    def _unique(self, name: str) -> str:
        """A symbol name that needs no quotes and that nothing else in the module has."""
        stem = re.sub(r"[^A-Za-z0-9_.]+", "_", name)[-_MAX_NAME:].strip("_.")
        unique = stem = stem if stem[:1].isalpha() else f"_{stem}"
        while unique in self._serials:
            self._serials[stem] += 1
            unique = f"{stem}_{self._serials[stem]}"
        self._serials[unique] = 0
        return unique

    @singledispatchmethod
    def _write(self, node: Node, scope: Scope) -> Operation:
        """Binds what the node defines, and returns the operation that stands for it."""
        raise TypeError(f"a {type(node).__name__} has no form in MLIR")

    @_write.register
    def _compute(self, node: Compute, scope: Scope) -> Operation:
        return write_compute(node, scope)

    @_write.register
    def _constant(self, node: Constant, scope: Scope) -> Operation:
        if node.weight not in self._names:
            self._names[node.weight] = self._unique(node.weight.name)
            self.weights[self._names[node.weight]] = node.weight
        op = mlir.create("ml_program.global_load_const", [], _types(node.results))
        op.attributes["global"] = ir.FlatSymbolRefAttr.get(self._names[node.weight])
        scope.bind(node.result, op.result)
        return op

    @_write.register
    def _kernel(self, node: Kernel, scope: Scope) -> Operation:
        parts = outline(node)
        operands = [*map(scope.tensor, parts.operands), *map(scope.dim, parts.symbols)]
        if (key := (node.name, parts.key)) not in self._names:
            self._names[key] = self._define_kernel(node, parts, [v.type for v in operands])
        op = mlir.call(self._names[key], operands, _types(node.results))
        scope.bind(node.results[0], op.result)
        return op

    def _define_kernel(self, node: Kernel, parts: Outline, types: Sequence[Type]) -> str:
        name = self._unique(node.name)
        with ir.InsertionPoint(self.module.body):
            function = mlir.function(name, types, _types(node.results))
        marks.flag(function, "no_inline")
        marks.flag(function, marks.KERNEL)
        marks.write_schedule(function, node.schedule)
        if name != node.name:
            function.attributes[marks.KERNEL] = ir.StringAttr.get(node.name)
        with ir.InsertionPoint(block := mlir.add_block(function, types)):
            scope = Scope(block)
            parameters: list[Tensor | Symbol] = [*parts.operands, *parts.symbols]
            for key, value in zip(parameters, block.arguments):
                scope.bind(key, value)
            stages = [write_compute(stage, scope) for stage in node.stages]
            mlir.create("func.return", [stages[-1].result])
        return name

    @_write.register
    def _update(self, node: Update, scope: Scope) -> Operation:
        op = _write_stores(node, scope, scope.tensor(node.base), 0)
        op.attributes[marks.UPDATE] = mlir.i64_attr(len(node.extents))
        marks.write_schedule(op, node.schedule)
        scope.bind(node.result, op.result)
        return op

    @_write.register
    def _size(self, node: Size, scope: Scope) -> Operation:
        op = mlir.create("arith.index_cast", [scope.scalar(node.value)], [ir.IndexType.get()])
        op.attributes[marks.SIZE] = ir.StringAttr.get(node.symbol.name)
        if node.symbol.signed:
            marks.flag(op, marks.SIGNED)
        scope.bind(node.symbol, op.result)
        return op

    @_write.register
    def _draw(self, node: Draw, scope: Scope) -> Operation:
        """A call to a function with no body, which no upstream pass merges or moves."""
        kind, types = "seeded" if node.is_seeded else "unseeded", [ir.IndexType.get()]
        if (key := (marks.DRAW, kind)) not in self._names:
            self._names[key] = self._unique(f"draw_{kind}")
            with ir.InsertionPoint(self.module.body):
                function = mlir.function(self._names[key], [], types)
            function.attributes[marks.DRAW] = ir.StringAttr.get(kind)
        op = mlir.call(self._names[key], [], types)
        op.attributes[marks.SIZE] = ir.StringAttr.get(node.symbol.name)
        scope.bind(node.symbol, op.result)
        return op

    @_write.register
    def _check(self, node: Check, scope: Scope) -> Operation:
        condition, *values = map(scope.scalar, node.scalars)
        for value in values:
            marks.flag(mlir.create("arith.index_cast", [value], [ir.IndexType.get()]), marks.SHOWN)
        return mlir.create("cf.assert", [condition], msg=ir.StringAttr.get(node.message))

    @_write.register
    def _if(self, node: If, scope: Scope) -> Operation:
        types = _types(node.outputs)
        op = mlir.create("scf.if", [scope.scalar(node.condition)], types, regions=2)
        for region, graph in enumerate(node.graphs):
            with scope.nested(op, region=region) as inner:
                mlir.create("scf.yield", self._write_nodes(graph, inner, types))
        return _leave_region(node, op, list(op.results), scope)

    @_write.register
    def _loop(self, node: Loop, scope: Scope) -> Operation:
        def enter(inner: Scope) -> list[Value]:
            counter, *carried = inner.block.arguments
            inner.bind(node.counter, counter)
            inner.bind_tensors(node.outputs, carried, node.sizes)
            return [counter, *carried]

        counter_type, *types = all_types = [ir.IndexType.get(), *_types(node.outputs)]
        initial = [scope.dim(0), *_cast_all(node.initial, types, scope)]
        op = mlir.create("scf.while", initial, all_types, regions=2)
        op.attributes[marks.COUNTER] = ir.StringAttr.get(node.counter.name)
        with scope.nested(op, all_types, 0) as test:
            state = enter(test)
            mlir.create("scf.condition", [test.scalar(node.condition), *state])
        with scope.nested(op, all_types, 1) as body:
            count = mlir.value("arith.addi", [enter(body)[0], body.dim(1)], counter_type)
            mlir.create("scf.yield", [count, *self._write_nodes(node.body, body, types)])
        scope.bind(node.counter, op.results[0])
        return _leave_region(node, op, list(op.results)[1:], scope)

    @_write.register
    def _call_foreign(self, node: Foreign, scope: Scope) -> Operation:
        if (key := (node.module, node.function)) not in self._foreign:
            self._foreign[key] = self._define_foreign(node)
        name, type_ = self._foreign[key]
        op = mlir.call(name, _cast_all(node.arguments, type_.inputs, scope), type_.results)
        results = list(map(cast_tensor, op.results, _types(node.outputs)))
        return _leave_region(node, op, results, scope)

    @_write.register
    def _predict(self, node: Prediction, scope: Scope) -> Operation:
        name, inputs, results = (
            self._unique("core_ml"),
            _types(node.arguments),
            _types(node.outputs),
        )
        with ir.InsertionPoint(self.module.body):
            marks.flag(mlir.function(name, inputs, results), marks.CORE_ML)
        op = mlir.call(name, _cast_all(node.arguments, inputs, scope), results)
        return _leave_region(node, op, list(op.results), scope)

    def _define_foreign(self, node: Foreign) -> tuple[str, ir.FunctionType]:
        source = Module.parse(node.module)
        function = ir.SymbolTable(source.operation)[node.function]
        marks.flag(function, "no_inline")
        marks.flag(function, marks.FOREIGN)
        move_symbols(source, self.module, self._unique)
        return function.attributes["sym_name"].value, function.attributes["function_type"].value


def _write_stores(node: Update, scope: Scope, tensor: Value, depth: int) -> Operation:
    """The loops from `depth` inwards. There is always one, to carry the marks."""
    extent = node.extents[depth] if node.extents else 1
    bounds = [scope.dim(0), scope.dim(extent), scope.dim(1)]
    loop = mlir.create("scf.for", [*bounds, tensor], [tensor.type], regions=1)
    with scope.nested(loop, [ir.IndexType.get(), tensor.type], payload=True) as body:
        position, tensor = body.block.arguments
        if extent != 1:
            body.bind(var(depth, extent), position)
        if depth + 1 < len(node.extents):
            stored = _write_stores(node, body, tensor, depth + 1).result
        else:
            body.bind(node.result, tensor)
            stored = _write_store(node, body, tensor)
        mlir.create("scf.yield", [stored])
    return loop


def _write_store(node: Update, scope: Scope, tensor: Value) -> Value:
    def insert(inner: Scope) -> Value:
        operands = [inner.scalar(node.value), tensor, *map(inner.dim, node.target.indices)]
        return mlir.value("tensor.insert", operands, tensor.type)

    if isinstance(node.condition, Const) and node.condition.value:
        return insert(scope)
    branch = mlir.create("scf.if", [scope.scalar(node.condition)], [tensor.type], regions=2)
    with scope.nested(branch, payload=True) as then:
        mlir.create("scf.yield", [insert(then)])
    with scope.nested(branch, region=1):
        mlir.create("scf.yield", [tensor])
    return branch.result


def _leave_region(node: Region, op: Operation, results: Sequence[Value], scope: Scope) -> Operation:
    scope.bind_tensors(node.outputs, results, node.sizes)
    places = {
        dim.name: ir.DenseI64ArrayAttr.get([position, axis])
        for position, tensor in enumerate(node.outputs)
        for axis, dim in enumerate(tensor.shape)
        if isinstance(dim, Symbol) and dim in node.sizes
    }
    if places:
        op.attributes[marks.SIZES] = ir.DictAttr.get(places)
    return op


def _types(tensors: Sequence[Tensor]) -> list[Type]:
    return [tensor_type(tensor.dtype, tensor.shape) for tensor in tensors]


def _cast_all(tensors: Sequence[Tensor], types: Sequence[Type], scope: Scope) -> list[Value]:
    return [cast_tensor(scope.tensor(t), type_) for t, type_ in zip(tensors, types, strict=True)]


def _describe(specs: Sequence[TensorSpec], types: Sequence[Type]) -> ir.Attribute:
    described = []
    for spec, type_ in zip(specs, types, strict=True):
        attributes = {marks.NAME: ir.StringAttr.get(spec.name)}
        if names := [dim for dim in spec.shape if isinstance(dim, str)]:
            attributes[marks.DIMS] = marks.strings(names)
        if element_type(spec.dtype) is not find_type(type_.element_type):
            attributes[marks.DTYPE] = mlir.i64_attr(spec.dtype)
        described.append(ir.DictAttr.get(attributes))
    return ir.ArrayAttr.get(described)
