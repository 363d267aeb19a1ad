"""Passes a kernel's arguments through one pointer, as a structure of their LLVM types."""

from collections.abc import Sequence

from occ.codegen.common.runtime_calls import descriptor_type, pointer_type
from occ.codegen.gpu.building import convert, integer, number
from occ.ir import mlir
from occ.ir.mlir import Block, Type, Value, ir


def reinterpret(value: Value, type_: Type) -> Value:
    """Between a type and what it will be lowered to."""
    return convert("builtin.unrealized_conversion_cast", value, type_)


def pack(values: Sequence[Value], frame: Block) -> Value:
    """The structure is on the stack from the start of `frame`."""
    packed = mlir.value("llvm.mlir.poison", [], _structure([value.type for value in values]))
    for field, value in enumerate(values):
        operands = [packed, reinterpret(value, _lowered(value.type))]
        position = ir.DenseI64ArrayAttr.get([field])
        packed = mlir.value("llvm.insertvalue", operands, packed.type, position=position)
    with ir.InsertionPoint.at_block_begin(frame):
        element = ir.TypeAttr.get(packed.type)
        pointer = mlir.value("llvm.alloca", [number(1, 64)], pointer_type(), elem_type=element)
    mlir.create("llvm.store", [packed, pointer])
    return pointer


def unpack(pointer: Value, types: Sequence[Type]) -> list[Value]:
    packed, values = mlir.value("llvm.load", [pointer], _structure(types)), []
    for field, type_ in enumerate(types):
        position = ir.DenseI64ArrayAttr.get([field])
        value = mlir.value("llvm.extractvalue", [packed], _lowered(type_), position=position)
        values.append(reinterpret(value, type_))
    return values


def _structure(types: Sequence[Type]) -> Type:
    return Type.parse(f"!llvm.struct<({', '.join(str(_lowered(type_)) for type_ in types)})>")


def _lowered(type_: Type) -> Type:
    if isinstance(type_, ir.MemRefType):
        return descriptor_type(type_.rank)
    return integer(64) if isinstance(type_, ir.IndexType) else type_
