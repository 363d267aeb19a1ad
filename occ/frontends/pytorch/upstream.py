"""Leaves an operation that has no lowering here to torch-mlir's, and reads the linalg it gives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from occ.errors import OccError
from occ.frontends.pytorch.element_types import spelt_type
from occ.ir import mlir, torch_dialect
from occ.ir.graph import Node
from occ.ir.index import Symbol
from occ.ir.linalg.constants import Constants
from occ.ir.linalg.dialects import find_reader
from occ.ir.linalg.foreign import read_foreign_op
from occ.ir.linalg.reader import Reader
from occ.ir.linalg.values import Unsupported
from occ.ir.mlir import Module, Operation, Type, ir
from occ.ir.scalar import Tensor, cast
from occ.ir.semantics import F32, I64
from occ.ir.torch_dialect import TensorType
from occ.ops.builder import Builder, Value

_NOT_SUPPORTED = "the operation is not supported"


class _Splicer(Reader):
    """Reads into the graph that a builder is making."""

    def __init__(self, module: Module, build: Builder) -> None:
        origin = "its lowering"
        super().__init__(Constants(module, {}, origin), find_reader, read_foreign_op, origin)
        self._build = build
        self.update(graph=build.graph)

    def new_symbol(self, name: str | None = None, signed: bool = False) -> Symbol:
        return self._build.fresh_symbol(signed)

    def add(self, node: Node) -> None:
        self.place.graph.nodes.append(replace(node, sources=self._build.sources))


def lower_upstream(build: Builder, op: Operation, items: Mapping[mlir.Value, Any]) -> list[Tensor]:
    results = [TensorType.of(result.type) for result in op.results]
    is_plain = results and all(results) and not len(op.regions)
    if not is_plain or op.name == "torch.operator" or not op.name.startswith("torch."):
        raise OccError(_NOT_SUPPORTED)
    text, inputs = _outlined(op, items)
    lowered = torch_dialect.to_linalg(text)
    if lowered is None or "tm_tensor." in lowered or "ml_program.global_store" in lowered:
        raise OccError(_NOT_SUPPORTED)
    module = Module.parse(lowered)
    splicer = _Splicer(module, build)
    given = (items[value] for value in inputs)
    arguments = [x.tensor if isinstance(x, Value) else cast(x, I64) for x in given]
    try:
        found = splicer.read_block(
            splicer.constants.symbols["main"].regions[0].blocks[0], arguments
        )
    except Unsupported:
        raise OccError(_NOT_SUPPORTED) from None
    types = (spelt_type(type_.element) for type_ in results if type_)
    return [splicer.tensor(item, type_.held) for item, type_ in zip(found, types)]


def _outlined(op: Operation, items: Mapping[mlir.Value, Any]) -> tuple[str, list[mlir.Value]]:
    """A module that holds only `op` and its constants, and the values that it takes."""
    inputs: list[mlir.Value] = []
    module = Module.create()
    with ir.InsertionPoint(module.body):
        function = mlir.function("main", [], public=True)
    block = mlir.add_block(function)

    def copied(inner: Operation) -> Operation:
        operands = list(map(operand, inner.operands))
        attributes = {name: inner.attributes[name] for name in inner.attributes}
        return mlir.create(
            inner.name, operands, [_held(r.type) for r in inner.results], **attributes
        )

    def operand(value: mlir.Value) -> mlir.Value:
        owner = getattr(value.owner, "operation", None)
        if owner and owner.name.startswith(("torch.constant.", "torch.prim.ListConstruct")):
            return copied(owner).result
        if isinstance(items[value], int) and str(value.type) == "!torch.int":
            number = mlir.i64_attr(items[value])
            return mlir.value("torch.constant.int", [], value.type, value=number)
        if not (TensorType.of(value.type) or str(value.type) == "!torch.int"):
            raise OccError(_NOT_SUPPORTED)
        inputs.append(value)
        return block.add_argument(_held(value.type), ir.Location.unknown())

    with ir.InsertionPoint(block):
        results = copied(op).results
        mlir.create("func.return", results)
    type_ = ir.FunctionType.get([x.type for x in block.arguments], [x.type for x in results])
    function.attributes["function_type"] = ir.TypeAttr.get(type_)
    return str(module), inputs


def _held(type_: Type) -> Type:
    """Narrow floats are held as f32."""
    tensor = TensorType.of(type_)
    if tensor and spelt_type(tensor.element).held == F32:
        return Type.parse(str(replace(tensor, element="f32")))
    return type_
