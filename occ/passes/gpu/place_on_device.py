"""Makes sure that the buffers which the host hands to a kernel are where the GPU can reach them.

A `memref.alloc` becomes a `gpu.alloc`. The entry's arguments are moved by the runtime, as this pass
tells it. What the host touches too goes in managed memory.
"""

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import before, refusal, replace
from occ.codegen.gpu.entry import Entry, Users
from occ.ir import mlir
from occ.ir.mlir import Operation, Value, ir
from occ.ir.program import Program

_HOST_BUFFERS = ("memref.alloc", "memref.alloca", "memref.get_global")
_DEVICE_CALLS = ("gpu.launch_func", "gpu.memset")


def _users(buffer: Value) -> Users:
    uses = [use for use in memory.uses(buffer) if not memory.is_in_kernel(use[0])]
    if not any(op.name in _DEVICE_CALLS for op, _ in uses):
        return Users.HOST
    on_host = any(memory.access(op, i) and not op.name.startswith("gpu.") for op, i in uses)
    return Users.BOTH if on_host else Users.DEVICE


def _move(op: Operation, users: Users) -> None:
    old = op.result
    frees = {use for use, _ in memory.uses(old) if use.name == "memref.dealloc"}
    with before(op):
        layout = mlir.segments(0, len(op.operands), 0)
        new = mlir.create("gpu.alloc", list(op.operands), [old.type], operandSegmentSizes=layout)
    if users == Users.BOTH:
        new.attributes["hostShared"] = ir.UnitAttr.get()
    for free in frees:
        with before(free):
            mlir.create("gpu.dealloc", list(free.operands))
        free.erase()
    if op.name != "memref.get_global":
        replace(op, new.result)
        return
    if memory.may_write(old):
        raise refusal(op, "a kernel cannot share a global that is written", "gpu.alloc")
    old.replace_all_uses_with(new.result)
    with ir.InsertionPoint.after(op), op.location:
        mlir.create("gpu.memcpy", [new.result, old])


def run(program: Program) -> None:
    module = program.module
    with module.context, ir.Location.unknown():
        for op in mlir.find(module.operation, {"gpu.host_register", "gpu.host_unregister"}):
            op.erase()
        for op in mlir.find(module.operation, _HOST_BUFFERS):
            if not memory.is_in_kernel(op) and (users := _users(op.result)) != Users.HOST:
                _move(op, users)
        if entry := Entry.find(module):
            arguments = air.body(entry.function).arguments
            entry.set_users([_users(x) if memory.is_memref(x) else Users.HOST for x in arguments])
