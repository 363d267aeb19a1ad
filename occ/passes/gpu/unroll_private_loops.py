"""Asks LLVM to unroll the short loops that index private memory, which can then be registers."""

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import constant_of, operations
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir
from occ.ir.program import Program


def _turns(loop: Operation) -> int | None:
    start, stop, step = map(constant_of, list(loop.operands)[:3])
    if start is None or stop is None or not step:
        return None
    return max(-((start - stop) // step), 0)


def _indexes_private(counter: Value) -> bool:
    pending, seen = [counter], {counter}
    while pending:
        for user in (use.owner.operation for use in pending.pop().uses):
            buffers = [x for x in user.operands if memory.is_memref(x)]
            if any(memory.space_of(x.type) == memory.PRIVATE for x in buffers):
                return True
            fresh = set() if buffers else set(user.results) - seen
            pending += fresh
            seen |= fresh
    return False


def _mark(block: Block, limit: int) -> int:
    """Returns the number of operations that the block will have."""
    size = 0
    for op in operations(block):
        inner = sum(_mark(each, limit) for region in op.regions for each in region.blocks)
        turns = _turns(op) if op.name == "scf.for" else None
        if turns and turns * inner <= limit and _indexes_private(air.body(op).arguments[0]):
            unroll = ir.Attribute.parse("#llvm.loop_annotation<unroll = <full = true>>")
            op.attributes["loop_annotation"] = unroll
            inner *= turns
        size += inner + 1
    return size


def run(program: Program, *, limit: int = 4096) -> None:
    """`limit` is the most operations that one loop may become."""
    with program.module.context:
        for kernel in mlir.find(program.module.operation, {"gpu.func"}):
            for block in kernel.regions[0].blocks:
                _mark(block, limit)
