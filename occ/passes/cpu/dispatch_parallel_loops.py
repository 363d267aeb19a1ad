"""Turns each kernel's `scf.parallel` into a task function that the runtime's threads run.

What the body captures travels in a structure on the caller's stack. The buffers that the body
allocates for itself become views of its thread's scratch memory.
"""

from collections.abc import Iterator

from occ.codegen.common import runtime_calls
from occ.codegen.common.runtime_calls import int64_type, pointer_type
from occ.ir import arith, mlir
from occ.ir.mlir import Block, Operation, Type, Value, ir
from occ.ir.program import Program
from occ.ir.weights import ALIGNMENT


def _is_dispatchable(loop: Operation, entry: Block) -> bool:
    """One loop from 0 in steps of 1, with no results, in a function that has the context."""
    if (
        len(loop.operands) != 3
        or not len(entry.arguments)
        or entry.arguments[0].type != pointer_type()
    ):
        return False
    return [_constant(loop.operands[i]) for i in (0, 2)] == [0, 1]


def _constant(value: Value) -> int | None:
    owner = value.owner
    is_constant = not isinstance(owner, Block) and owner.name == "arith.constant"
    return owner.attributes["value"].value if is_constant else None


def _blocks_in_sequence(block: Block) -> Iterator[Block]:
    """The block, and the bodies of the `scf.for` loops in it."""
    yield block
    for op in block.operations:
        if op.operation.name == "scf.for":
            yield from _blocks_in_sequence(op.regions[0].blocks[0])


def _captures(loop: Operation, entry: Block) -> dict[Value, list[Operation]]:
    """The function's values that the loop uses, each with its users outside the loop."""
    blocks = list(_blocks_in_sequence(entry))
    outside = [op.operation for block in blocks for op in block.operations if op.operation != loop]
    values = [*(a for b in blocks for a in b.arguments), *(r for op in outside for r in op.results)]
    outside += [inner for op in outside if op.name != "scf.for" for inner in mlir.walk(op)]
    users: dict[Value, list[Operation]] = {value: [] for value in values}
    for op in (*outside, loop):
        for operand in op.operands:
            users.get(operand, []).append(op)
    return {v: ops for v, ops in users.items() if sum(1 for _ in v.uses) > len(ops)}


def _llvm_type(type_: Type) -> Type:
    if isinstance(type_, ir.MemRefType):
        return runtime_calls.descriptor_type(type_.rank)
    return int64_type() if isinstance(type_, ir.IndexType) else type_


def _converted(value: Value, type_: Type) -> Value:
    if value.type == type_:
        return value
    return mlir.value("builtin.unrealized_conversion_cast", [value], type_)


def _index_op(name: str, a: Value, b: Value | int) -> Value:
    return mlir.value(name, [a, arith.index_constant(b) if isinstance(b, int) else b], a.type)


def _use_scratch(loop: Operation, entry: Block, scratch: Value) -> Value:
    """Replaces the body's own allocations, and returns the bytes that they need."""
    with ir.InsertionPoint(loop):
        total = arith.index_constant(0)
    body = [op.operation for op in loop.regions[0].blocks[0].operations]
    for op in [op for op in body if op.name == "memref.alloc"]:
        sizes = list(op.operands)
        if any(_block_of(size) != entry for size in sizes):
            continue
        type_ = op.result.type
        with ir.InsertionPoint(op):
            op.result.replace_all_uses_with(
                view := runtime_calls.view(runtime_calls.as_bytes(scratch), total, type_, sizes)
            )
        op.erase()
        for user in [use.owner for use in view.uses if use.owner.name == "memref.dealloc"]:
            user.erase()
        with ir.InsertionPoint(loop):
            nbytes = arith.index_constant(max(type_.element_type.width // 8, 1))
            for extent in (*sizes, *(n for n in type_.shape if n != mlir.DYNAMIC)):
                nbytes = _index_op("arith.muli", nbytes, extent)
            padded = _index_op(
                "arith.andi", _index_op("arith.addi", nbytes, ALIGNMENT - 1), -ALIGNMENT
            )
            total = _index_op("arith.addi", total, padded)
    return total


def _block_of(value: Value) -> Block:
    return value.owner if isinstance(value.owner, Block) else value.owner.operation.block


def _dispatch(loop: Operation, function: Operation, name: str) -> None:
    entry, body = function.regions[0].blocks[0], loop.regions[0].blocks[0]
    parameters = [pointer_type(), int64_type(), pointer_type()]
    with ir.InsertionPoint(function):
        task = mlir.add_block(mlir.function(name, parameters), parameters)
    closure, number, scratch = task.arguments
    scratch_bytes = _use_scratch(loop, entry, scratch)
    captures = _captures(loop, entry)
    fields = [v for v in captures if isinstance(v.owner, Block) or v.owner.name != "arith.constant"]
    layout = Type.parse(f"!llvm.struct<({', '.join(str(_llvm_type(v.type)) for v in fields)})>")

    with ir.InsertionPoint.at_block_begin(entry):
        one = mlir.value("llvm.mlir.constant", [], int64_type(), value=mlir.i64_attr(1))
        memory = mlir.value("llvm.alloca", [one], pointer_type(), elem_type=ir.TypeAttr.get(layout))
    with ir.InsertionPoint(loop):
        packed = mlir.value("llvm.mlir.poison", [], layout)
        for position, value in enumerate(fields):
            field = _converted(value, _llvm_type(value.type))
            if field != value:
                captures[value].append(field.owner.operation)
            packed = mlir.value(
                "llvm.insertvalue",
                [packed, field],
                layout,
                position=ir.DenseI64ArrayAttr.get([position]),
            )
            captures[value].append(packed.owner.operation)
        mlir.create("llvm.store", [packed, memory])

    with ir.InsertionPoint(task):
        unpacked = mlir.value("llvm.load", [closure], layout)
        for value, outside in captures.items():
            if value in fields:
                position = ir.DenseI64ArrayAttr.get([fields.index(value)])
                field = mlir.value(
                    "llvm.extractvalue", [unpacked], _llvm_type(value.type), position=position
                )
                copy = _converted(field, value.type)
            else:
                copy = value.owner.clone().result
            value.replace_all_uses_except(copy, outside)
        body.arguments[0].replace_all_uses_with(_converted(number, ir.IndexType.get()))
        for op in list(body.operations)[:-1]:
            task.append(op)
        mlir.create("func.return")

    with ir.InsertionPoint(loop):
        pointer = mlir.value(
            "func.constant",
            [],
            ir.FunctionType.get(parameters, []),
            value=ir.FlatSymbolRefAttr.get(name),
        )
        arguments = [_converted(pointer, pointer_type()), memory, loop.operands[1], scratch_bytes]
        runtime_calls.call_runtime("occ_parallel", entry.arguments[0], *arguments)
    loop.erase()


def run(program: Program) -> None:
    module = program.module
    with module.context, ir.Location.unknown():
        runtime_calls.declare_runtime(module)
        for function in [op.operation for op in module.body.operations]:
            if function.name != "func.func" or not len(function.regions[0].blocks):
                continue
            entry = function.regions[0].blocks[0]
            ops = (op.operation for block in _blocks_in_sequence(entry) for op in block.operations)
            loops = [op for op in ops if op.name == "scf.parallel"]
            for number, loop in enumerate(x for x in loops if _is_dispatchable(x, entry)):
                name = f"{function.attributes['sym_name'].value}.task{number or ''}"
                _dispatch(loop, function, name)
