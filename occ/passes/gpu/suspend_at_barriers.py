"""Makes each emulated kernel that waits a coroutine, which LLVM then cuts up at its barriers."""

from occ.codegen.common.runtime_calls import pointer_type
from occ.codegen.gpu import air
from occ.codegen.gpu.building import integer, move_operations, operations
from occ.codegen.gpu.calls import llvm_call
from occ.ir import mlir
from occ.ir.mlir import Block, Module, Operation, Type, Value, ir
from occ.ir.program import Program

_FRAME_ALIGNMENT = 64
_RUNTIME = """
llvm.func @occ_gpu_frame(!llvm.ptr, i64) -> !llvm.ptr
llvm.func @occ_gpu_begin(!llvm.ptr, !llvm.ptr)
llvm.func @occ_gpu_resume(%frame: !llvm.ptr) {
  llvm.intr.coro.resume %frame : !llvm.ptr
  llvm.return
}
"""


def _constant(number: int, width: int) -> Value:
    value = ir.IntegerAttr.get(integer(width), number)
    return mlir.value("llvm.mlir.constant", [], integer(width), value=value)


def _begin(function: Operation, token: Type) -> Value:
    thread, pointer = air.body(function).arguments[0], pointer_type()
    null = mlir.value("llvm.mlir.zero", [], pointer)
    id_ = mlir.value(
        "llvm.intr.coro.id", [_constant(_FRAME_ALIGNMENT, 32), null, null, null], token
    )
    size = mlir.value("llvm.intr.coro.size", [], integer(64))
    frame = llvm_call("occ_gpu_frame", [thread, size], [pointer]).result
    handle = mlir.value("llvm.intr.coro.begin", [id_, frame], pointer)
    llvm_call("occ_gpu_begin", [thread, handle])
    return handle


def _suspend_after(wait: Operation, exit_: Block, none: Value) -> None:
    block = wait.block
    ops, rest = operations(block), block.create_after()
    move_operations(ops[ops.index(wait) + 1 :], ir.InsertionPoint(rest))
    with ir.InsertionPoint(block):
        outcome = mlir.value("llvm.intr.coro.suspend", [none, _constant(0, 1)], integer(8))
        equal = mlir.i64_attr(0)
        is_resumed = mlir.value(
            "llvm.icmp", [outcome, _constant(0, 8)], integer(1), predicate=equal
        )
        layout = {"operandSegmentSizes": mlir.segments(1, 0, 0)}
        Operation.create("llvm.cond_br", [], [is_resumed], layout, successors=[rest, exit_])


def _make_coroutine(function: Operation, waits: list[Operation]) -> None:
    function.attributes["passthrough"] = ir.ArrayAttr.get([ir.StringAttr.get("presplitcoroutine")])
    token, returns = Type.parse("token"), mlir.find(function, {"llvm.return"})
    with ir.InsertionPoint.at_block_begin(air.body(function)):
        handle, none = _begin(function, token), mlir.value("llvm.mlir.none", [], token)
    with ir.InsertionPoint(exit_ := mlir.add_block(function)):
        mlir.create("llvm.intr.coro.end", [handle, _constant(0, 1), none], [integer(1)])
        mlir.create("llvm.return")
    for op in returns:
        Operation.create("llvm.br", successors=[exit_], ip=ir.InsertionPoint(op))
        op.erase()
    for wait in waits:
        _suspend_after(wait, exit_, none)


def _is_wait(call: Operation) -> bool:
    return "callee" in call.attributes and call.attributes["callee"].value == "occ_gpu_wait"


def run(program: Program) -> None:
    module = program.module
    with module.context, ir.Location.unknown():
        for function in mlir.find(module.operation, {"llvm.func"}):
            if waits := list(filter(_is_wait, mlir.find(function, {"llvm.call"}))):
                _make_coroutine(function, waits)
        runtime = Module.parse(_RUNTIME)
        move_operations(operations(runtime.body), ir.InsertionPoint(module.body))
