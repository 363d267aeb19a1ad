"""Calls from generated code into the C runtime."""

from collections.abc import Sequence

from occ.ir import mlir
from occ.ir.mlir import Module, Type, Value, ir

# The arguments after the context, and the result: p for a pointer, i for an int64.
_FUNCTIONS = {
    "occ_input": ("i", "p"),
    "occ_output": ("i", "p"),
    "occ_entry": ("", "p"),
    "occ_state": ("i", "p"),
    "occ_next_state": ("i", "p"),
    "occ_reserve_next_state": ("ip", "p"),
    "occ_extend_state": ("ip", ""),
    "occ_overwrite_state": ("i", ""),
    "occ_slot": ("i", "p"),
    "occ_arena": ("", "p"),
    "occ_weights": ("", "p"),
    "occ_derived": ("", "p"),
    "occ_begin_derived": ("i", "i"),
    "occ_end_derived": ("", ""),
    "occ_sizes": ("", "p"),
    "occ_clock": ("", "i"),
    "occ_finished_runs": ("", "i"),
    "occ_entropy": ("", "i"),
    "occ_reserve": ("iiip", "p"),
    "occ_reserve_output": ("ip", "p"),
    "occ_allocate": ("iip", "p"),
    "occ_release": ("p", ""),
    "occ_fail": ("iii", ""),
    "occ_parallel": ("ppii", ""),
}
_DEVICE_FUNCTIONS = {
    "occ_device_copy": ("ppi", ""),
    "occ_device_site": ("iii", ""),
    "occ_device_status": ("", "p"),
    "occ_device_weight": ("i", "p"),
    "occ_host_view": ("pii", "p"),
    "occ_launch": ("piiipi", ""),
    "occ_leave_host": ("", ""),
    "occ_predict": ("pii", ""),
    "occ_write_input": ("i", ""),
}
_ALL_FUNCTIONS = _FUNCTIONS | _DEVICE_FUNCTIONS


def pointer_type() -> Type:
    return Type.parse("!llvm.ptr")


def int64_type() -> Type:
    return ir.IntegerType.get_signless(64)


def _types(letters: str) -> list[Type]:
    return [pointer_type() if letter == "p" else int64_type() for letter in letters]


def declare_runtime(module: Module, has_device: bool = False) -> None:
    """Declares those of the runtime's functions that the module lacks."""
    symbols = ir.SymbolTable(module.operation)
    with ir.InsertionPoint.at_block_begin(module.body):
        for name, (arguments, result) in (_ALL_FUNCTIONS if has_device else _FUNCTIONS).items():
            if name not in symbols:
                mlir.function(name, _types("p" + arguments), _types(result))


def call_runtime(name: str, context: Value, *arguments: Value) -> Sequence[Value]:
    operands = [as_int64(x) if isinstance(x.type, ir.IndexType) else x for x in arguments]
    return mlir.call(name, [context, *operands], _types(_ALL_FUNCTIONS[name][1])).results


def draw(context: Value, is_seeded: bool) -> Value:
    """The index that a `Draw` node gives its symbol."""
    (bits,) = call_runtime("occ_finished_runs" if is_seeded else "occ_entropy", context)
    return mlir.value("arith.index_cast", [bits], ir.IndexType.get())


def as_int64(value: Value) -> Value:
    return mlir.value("arith.index_cast", [value], int64_type())


def address_of(buffer: Value, skipped_bytes: Value | None = None) -> Value:
    address = mlir.value("memref.extract_aligned_pointer_as_index", [buffer], ir.IndexType.get())
    if skipped_bytes is not None:
        address = mlir.value("arith.addi", [address, skipped_bytes], address.type)
    return mlir.value("llvm.inttoptr", [as_int64(address)], pointer_type())


def descriptor_type(rank: int) -> Type:
    """What a memref becomes in the LLVM dialect."""
    extents = f", array<{rank} x i64>" * 2 if rank else ""
    return Type.parse(f"!llvm.struct<(ptr, ptr, i64{extents})>")


def bytes_type() -> Type:
    return ir.MemRefType.get([mlir.DYNAMIC], ir.IntegerType.get_signless(8))


def as_bytes(pointer: Value) -> Value:
    """A buffer at the pointer, fit only for taking views of: its size is left undefined."""
    descriptor = mlir.value("llvm.mlir.zero", [], descriptor_type(1))
    for field in (0, 1):
        position = ir.DenseI64ArrayAttr.get([field])
        descriptor = mlir.value(
            "llvm.insertvalue", [descriptor, pointer], descriptor.type, position=position
        )
    return mlir.value("builtin.unrealized_conversion_cast", [descriptor], bytes_type())


def view(memory: Value, offset: Value, result: Type, sizes: Sequence[Value] = ()) -> Value:
    return mlir.value("memref.view", [memory, offset, *sizes], result)
