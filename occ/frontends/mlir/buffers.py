"""Gives a function on memrefs an entry on tensors."""

from occ.ir import arith, mlir
from occ.ir.linalg import marks
from occ.ir.mlir import Module, Operation, Type, Value, ir

_READS = {
    "affine.load",
    "affine.prefetch",
    "affine.vector_load",
    "bufferization.clone",
    "func.return",
    "memref.dealloc",
    "memref.dim",
    "memref.load",
    "memref.prefetch",
    "memref.rank",
    "vector.expandload",
    "vector.gather",
    "vector.load",
    "vector.maskedload",
    "vector.transfer_read",
}
_VIEWS = {
    "memref.assume_alignment",
    "memref.cast",
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.extract_strided_metadata",
    "memref.reinterpret_cast",
    "memref.reshape",
    "memref.subview",
    "memref.transpose",
    "memref.view",
    "vector.type_cast",
    "arith.select",
}


def may_write(memref: Value, symbols: ir.SymbolTable) -> bool:
    """False only if every use of the buffer, and of every view of it, is known to be a read."""
    pending, seen = [memref], {memref}
    while pending:
        for use in pending.pop().uses:
            aliases = _aliases(use.owner.operation, use.operand_number, symbols)
            if aliases is None:
                return True
            fresh = [v for v in aliases if isinstance(v.type, ir.ShapedType) and v not in seen]
            pending += fresh
            seen.update(fresh)
    return False


def _aliases(op: Operation, operand: int, symbols: ir.SymbolTable) -> list[Value] | None:
    """The values that may be the same memory as the operand, or None if `op` may write it."""
    if op.name in _VIEWS:
        return list(op.results)
    if op.name == "func.call":
        blocks = symbols[op.attributes["callee"].value].regions[0].blocks
        buffers = [result for result in op.results if isinstance(result.type, ir.MemRefType)]
        return [blocks[0].arguments[operand], *buffers] if len(blocks) else None
    if op.name == "bufferization.to_tensor":
        return None if "writable" in op.attributes else []
    if op.name.startswith("linalg.") or op.name == "memref.copy":
        return [] if operand < _count_inputs(op) else None
    return [] if op.name in _READS else None


def _count_inputs(op: Operation) -> int:
    if len(op.regions):
        operations = op.regions[0].blocks[0].operations
        return len(op.operands) - len(operations[len(operations) - 1].operands)
    return 1


def wrap(module: Module, entry: Operation) -> tuple[Operation, list[int]]:
    """The new entry, and the arguments that it returns after the function's own results.

    The function works on copies of the arguments that it may write.
    """
    type_, name = entry.attributes["function_type"].value, entry.attributes["sym_name"].value
    symbols, arguments = ir.SymbolTable(module.operation), entry.regions[0].blocks[0].arguments
    written = [
        position
        for position, argument in enumerate(arguments)
        if isinstance(argument.type, ir.MemRefType) and may_write(argument, symbols)
    ]
    inputs = list(map(_tensor_type, type_.inputs))
    results = [*map(_tensor_type, type_.results), *(inputs[position] for position in written)]
    outer = f"{name}_entry"
    while outer in symbols:
        outer += "_"
    with entry.location:
        with ir.InsertionPoint(module.body):
            wrapper = mlir.function(outer, inputs, results, public=True)
        with ir.InsertionPoint(block := mlir.add_block(wrapper, inputs)):
            buffers = [
                _to_buffer(value, wanted, position in written)
                for position, (value, wanted) in enumerate(zip(block.arguments, type_.inputs))
            ]
            call = mlir.call(name, list(map(_cast, buffers, type_.inputs)), type_.results)
            returned = [*call.results, *(buffers[position] for position in written)]
            mlir.create("func.return", list(map(_to_tensor, returned)))
    return wrapper, written


def _tensor_type(type_: Type) -> Type:
    if isinstance(type_, ir.MemRefType):
        return ir.RankedTensorType.get(type_.shape, type_.element_type)
    return type_


def _to_buffer(value: Value, wanted: Type, is_written: bool) -> Value:
    if not isinstance(wanted, ir.MemRefType):
        return value
    dense = ir.MemRefType.get(wanted.shape, wanted.element_type)
    buffer = mlir.value("bufferization.to_buffer", [value], dense, read_only=ir.UnitAttr.get())
    if not is_written:
        return buffer
    axes = [arith.index_constant(axis) for axis, size in enumerate(dense.shape) if size < 0]
    sizes = [mlir.value("memref.dim", [buffer, axis], ir.IndexType.get()) for axis in axes]
    layout = mlir.segments(len(sizes), 0)
    copy = mlir.value("memref.alloc", sizes, dense, operandSegmentSizes=layout)
    mlir.create("memref.copy", [buffer, copy])
    return copy


def _cast(value: Value, type_: Type) -> Value:
    return value if value.type == type_ else mlir.value("memref.cast", [value], type_)


def _to_tensor(value: Value) -> Value:
    if not isinstance(value.type, ir.MemRefType):
        return value
    op = mlir.create("bufferization.to_tensor", [value], [_tensor_type(value.type)])
    marks.flag(op, "restrict")
    return op.result
