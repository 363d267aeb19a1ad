"""Reads a module's entry function as a graph."""

from collections.abc import Mapping

import numpy as np

from occ.abi.element_types import element_type
from occ.abi.signature import Signature, TensorSpec
from occ.ir import index
from occ.ir.graph import Graph
from occ.ir.linalg.constants import Constants
from occ.ir.linalg.dialects import find_reader
from occ.ir.linalg.foreign import read_foreign_call, read_foreign_op
from occ.ir.linalg.reader import Reader
from occ.ir.linalg.types import element_of, storage_dtype, with_kind
from occ.ir.linalg.values import Item, Unsupported
from occ.ir.linalg.writer import ENTRY
from occ.ir.mlir import Module, Operation, Type, ir
from occ.ir.scalar import Tensor
from occ.ir.weights import Weight


def read_graph(module: Module, signature: Signature, weights: Mapping[str, Weight]) -> Graph:
    """The inverse of `write_graph`. Whatever has no form in a graph becomes a `Foreign` node."""
    return read_function(module, ENTRY, signature, weights).place.graph


def read_function(
    module: Module,
    name: str,
    signature: Signature,
    weights: Mapping[str, Weight],
    origin: str | None = None,
) -> Reader:
    """The reader as it stands at the end. Only the types of the signature's outputs matter."""
    with module.context, ir.Location.unknown():
        constants = Constants(module, weights, origin or "the dump")
        reader = Reader(constants, find_reader, read_foreign_op, origin)
        function = constants.symbols[name].operation if name in constants.symbols else None
        if function is None or function.name != "func.func" or not len(function.regions[0].blocks):
            raise reader.error(f"there is no function @{name}")
        type_ = function.attributes["function_type"].value
        counts = len(signature.inputs), len(signature.outputs)
        if (len(type_.inputs), len(type_.results)) != counts:
            raise reader.error(f"@{name} should have {counts[0]} inputs and {counts[1]} outputs")

        graph = reader.place.graph
        reader.symbol_names.update(signature.symbols)
        for spec, input_type in zip(signature.inputs, type_.inputs):
            shape = tuple(index.symbol(d) if isinstance(d, str) else d for d in spec.shape)
            graph.inputs.append(Tensor(_dtype(reader, spec, input_type), shape))
            reader.conform(graph.inputs[-1], input_type)
        results = _read_body(reader, function)
        for spec, result_type, item in zip(signature.outputs, type_.results, results):
            graph.outputs.append(reader.tensor(item, _dtype(reader, spec, result_type)))
    return reader


def _read_body(reader: Reader, function: Operation) -> list[Item]:
    start, blocks = reader.place, function.regions[0].blocks
    count = len(start.graph.nodes)
    arguments = [
        tensor if isinstance(value.type, ir.ShapedType) else tensor[()]
        for tensor, value in zip(start.graph.inputs, blocks[0].arguments)
    ]
    try:
        if len(blocks) > 1:
            raise Unsupported
        return reader.read_block(blocks[0], arguments)
    except Unsupported:
        del start.graph.nodes[count:]
        reader.place = start
    try:
        with reader.inside(op=function):
            return read_foreign_call(reader, function, start.graph.inputs)
    except Unsupported:
        raise reader.error("the entry's inputs and outputs must have ranks") from None


def _dtype(reader: Reader, spec: TensorSpec, type_: Type) -> np.dtype:
    stored, declared = storage_dtype(element_of(type_)), element_type(spec.dtype).stored
    if stored is not None and with_kind(declared, "i") == with_kind(stored, "i"):
        return declared
    raise reader.error(f"'{spec.name}' is a {type_}, which is not what the signature says")
