"""The MLIR bindings, and the few helpers that everything building MLIR shares.

Operations are created by name. The generated dialect modules would add a third of a second to
every start, and are slower to call.
"""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.ir import Block, Module, Operation, Type, Value
from torch_mlir.passmanager import PassManager

from occ.ir.semantics import BOOL, F32, F64

__all__ = ["Block", "Module", "Operation", "PassManager", "Type", "Value", "ir"]

DYNAMIC = -(2**63)
_MAX_NAME = 32


def new_context() -> ir.Context:
    context = ir.Context()
    context.enable_multithreading(False)
    return context


def create(
    name: str,
    /,
    operands: Sequence[Value] = (),
    results: Sequence[Type] = (),
    regions: int = 0,
    **attributes: Any,
) -> Operation:
    """Adds an operation at the current insertion point."""
    return Operation.create(name, list(results), list(operands), attributes, regions=regions)


def value(name: str, operands: Sequence[Value], result: Type, /, **attributes: Any) -> Value:
    return Operation.create(name, [result], list(operands), attributes).result


def named(value: Value, name: str) -> Value:
    """Gives a block's argument or a new operation's result the name to print it by."""
    location = ir.Location.name(re.sub(r"[^A-Za-z0-9]+", "_", name)[-_MAX_NAME:].strip("_") or "_")
    if isinstance(value, ir.BlockArgument):
        value.set_location(location)
    else:
        value.owner.operation.location = location
    return value


def segments(*sizes: int) -> ir.Attribute:
    """The `operandSegmentSizes` of an operation with several lists of operands."""
    return ir.DenseI32ArrayAttr.get(list(sizes))


def i64_attr(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)


def to_attribute(value: Any) -> ir.Attribute:
    """The attribute for a tree of dictionaries, sequences, strings, booleans and integers."""
    if isinstance(value, Mapping):
        return ir.DictAttr.get({key: to_attribute(item) for key, item in value.items()})
    if isinstance(value, tuple | list):
        return ir.ArrayAttr.get([to_attribute(item) for item in value])
    if isinstance(value, str):  # a file's name need not be UTF-8
        return ir.StringAttr.get(value.encode(errors="surrogateescape"))
    return ir.BoolAttr.get(value) if isinstance(value, bool) else i64_attr(int(value))


def from_attribute(attribute: ir.Attribute) -> Any:
    """The inverse of `to_attribute`. Any other kind of attribute comes back as its text."""
    if isinstance(attribute, ir.DictAttr):
        return {entry.name: from_attribute(entry.attr) for entry in attribute}
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(from_attribute, attribute))
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="surrogateescape")
    return (
        attribute.value if isinstance(attribute, ir.IntegerAttr | ir.BoolAttr) else str(attribute)
    )


def element_type(dtype: np.dtype) -> Type:
    if dtype in (F32, F64):
        return ir.F32Type.get() if dtype == F32 else ir.F64Type.get()
    return ir.IntegerType.get_signless(1 if dtype == BOOL else 8 * dtype.itemsize)


def function(
    name: str, inputs: Sequence[Type], results: Sequence[Type] = (), public: bool = False
) -> Operation:
    """A `func.func` with no body yet."""
    signature = ir.TypeAttr.get(ir.FunctionType.get(list(inputs), list(results)))
    op = create("func.func", regions=1, sym_name=ir.StringAttr.get(name), function_type=signature)
    if not public:
        op.attributes["sym_visibility"] = ir.StringAttr.get("private")
    return op


def call(name: str, operands: Sequence[Value], results: Sequence[Type] = ()) -> Operation:
    return create("func.call", operands, results, callee=ir.FlatSymbolRefAttr.get(name))


def add_block(op: Operation, types: Sequence[Type] = (), region: int = 0) -> Block:
    return op.regions[region].blocks.append(*types)


def walk(op: Operation) -> Iterator[Operation]:
    """The operations nested in `op`, each before its own."""
    for region in op.regions:
        for block in region.blocks:
            for child in list(block.operations):
                yield child.operation
                yield from walk(child.operation)


def find(op: Operation, names: Container[str]) -> list[Operation]:
    """The operations with any of those names in `op`, inner ones first."""
    found = []

    def visit(child: Operation) -> ir.WalkResult:
        if child.name in names:
            found.append(child)
        return ir.WalkResult.ADVANCE

    op.walk(visit)
    return found


def memref_global(name: str, type_: Type, contents: ir.Attribute | None = None) -> Operation:
    """A constant buffer, whose bytes lie outside the IR unless `contents` gives them."""
    op = create(
        "memref.global",
        sym_name=ir.StringAttr.get(name),
        sym_visibility=ir.StringAttr.get("private"),
        type=ir.TypeAttr.get(type_),
        constant=ir.UnitAttr.get(),
    )
    if contents is not None:
        op.attributes["initial_value"] = contents
    return op
