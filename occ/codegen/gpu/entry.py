"""The function that a library's `run` calls, and the code that hands it its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from occ.abi.signature import Signature
from occ.codegen.common.runtime_calls import address_of, as_bytes, pointer_type, view
from occ.codegen.gpu import memory
from occ.codegen.gpu.building import (
    Index,
    index_cast,
    integer,
    load,
    product,
    refusal,
    run_passes,
    store,
    symbol_name,
)
from occ.codegen.gpu.calls import call
from occ.errors import OccError
from occ.ir import mlir
from occ.ir.mlir import Module, Operation, Type, Value, ir

ENTRY, _WRITTEN, _USERS = "occ.entry", "occ.written", "occ.users"


class Users(IntEnum):
    """Who touches a buffer, and so where it must be."""

    HOST, DEVICE, BOTH = range(3)


@dataclass(frozen=True)
class Entry:
    """Its attributes outlast the lowering, which takes memrefs apart."""

    function: Operation

    @staticmethod
    def mark(function: Operation, written: Sequence[int]) -> None:
        type_ = function.attributes["function_type"].value
        for each in (*type_.inputs, *type_.results):
            if isinstance(each, ir.MemRefType) and each.layout != _dense(each).layout:
                raise refusal(function, f"the entry's memrefs must be dense, and {each} is not")
        if "sym_visibility" in function.attributes:
            del function.attributes["sym_visibility"]
        function.attributes[ENTRY] = ir.TypeAttr.get(type_)
        function.attributes[_WRITTEN] = ir.DenseI64ArrayAttr.get(list(written))

    @staticmethod
    def find(module: Module) -> "Entry | None":
        found = (op.operation for op in module.body.operations if ENTRY in op.attributes)
        return next(map(Entry, found), None)

    def set_users(self, users: Sequence[Users]) -> None:
        self.function.attributes[_USERS] = ir.DenseI64ArrayAttr.get(list(map(int, users)))

    def caller(self, signature: Signature) -> Module:
        """A module in the LLVM dialect that defines `occ_gpu_entry(context)`."""
        with self.function.context, ir.Location.unknown():
            module, type_ = Module.create(), self.function.attributes[ENTRY].value
            with ir.InsertionPoint(module.body):
                mlir.function(symbol_name(self.function), type_.inputs, type_.results)
                caller = mlir.function("occ_gpu_entry", [pointer_type()], public=True)
            with ir.InsertionPoint(block := mlir.add_block(caller, [pointer_type()])):
                self._emit_call(block.arguments[0], type_, signature)
                mlir.create("func.return")
        run_passes(module, "convert-to-llvm,reconcile-unrealized-casts")
        return module

    def _emit_call(self, context: Value, type_: ir.FunctionType, signature: Signature) -> None:
        attributes, count = self.function.attributes, len(type_.inputs)
        users = list(attributes[_USERS]) if _USERS in attributes else [Users.HOST] * count
        outputs = {i: len(type_.results) + n for n, i in enumerate(attributes[_WRITTEN])}
        if (count, len(type_.results) + len(outputs)) != (
            len(signature.inputs),
            len(signature.outputs),
        ):
            raise OccError("the entry's occ.* attributes do not match the module's signature")
        table = _at(_pointer("occ_sizes", context), ir.MemRefType.get([1 << 20], integer(64)))
        sizes: dict[int | str, Value] = {
            symbol: index_cast(load(table, Index(position)), ir.IndexType.get())
            for position, symbol in enumerate(signature.symbols)
        }
        pointers = [
            _pointer("occ_gpu_argument", context, i, outputs.get(i, -1), int(users[i]))
            for i in range(count)
        ]
        arguments = [
            _argument(pointer, wanted, [Index(sizes.get(d, d)) for d in spec.shape])
            for pointer, wanted, spec in zip(pointers, type_.inputs, signature.inputs)
        ]
        results = mlir.call(symbol_name(self.function), arguments, type_.results).results
        for position, result in enumerate(results):
            _return(context, position, result)
        for position, output in outputs.items():
            call("occ_gpu_return_argument", context, position, output, pointers[position])


def _pointer(function: str, *arguments: Value | int) -> Value:
    return call(function, *arguments, results=[pointer_type()]).result


def _dense(type_: ir.MemRefType) -> ir.MemRefType:
    return ir.MemRefType.get(type_.shape, type_.element_type)


def _at(pointer: Value, type_: Type, sizes: Sequence[Value] = ()) -> Value:
    return view(as_bytes(pointer), Index(0).value, type_, sizes)


def _argument(pointer: Value, wanted: Type, shape: Sequence[Index]) -> Value:
    if not isinstance(wanted, ir.MemRefType):
        return load(_at(pointer, ir.MemRefType.get([], wanted)))
    sizes = [size.value for size, declared in zip(shape, wanted.shape) if declared < 0]
    buffer = _at(pointer, _dense(wanted), sizes)
    return (
        buffer
        if buffer.type == wanted
        else mlir.value("memref.memory_space_cast", [buffer], wanted)
    )


def _return(context: Value, position: int, result: Value) -> None:
    rank = result.type.rank if memory.is_memref(result) else 0
    shape = [
        Index(mlir.value("memref.dim", [result, Index(axis).value], ir.IndexType.get()))
        for axis in range(rank)
    ]
    table_type = ir.MemRefType.get([rank + 1], integer(64))
    table = mlir.value("memref.alloca", [], table_type, operandSegmentSizes=mlir.segments(0, 0))
    for axis, size in enumerate(shape):
        store(index_cast(size.value, integer(64)), table, Index(axis))
    output = _pointer("occ_reserve_output", context, position, address_of(table))
    if memory.is_memref(result):
        size = product(shape) * memory.byte_size(result.type.element_type)
        call("occ_gpu_copy", output, address_of(result), size)
    else:
        store(result, _at(output, ir.MemRefType.get([], result.type)))
