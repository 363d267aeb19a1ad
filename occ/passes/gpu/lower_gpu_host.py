"""Lowers host code to the LLVM dialect, with `mgpu*` calls for its streams and device memory."""

from occ.codegen.common.runtime_calls import pointer_type
from occ.codegen.gpu.building import (
    before,
    integer,
    number,
    place_of,
    replace,
    run_passes,
    when,
)
from occ.codegen.gpu.calls import c_string, call
from occ.ir import mlir
from occ.ir.mlir import Operation, ir
from occ.ir.program import Program


def _fail_unless(assertion: Operation) -> None:
    """Upstream would abort the process. Its own checks give their cause after a caret."""
    message = assertion.attributes["msg"].value
    if message.startswith("ERROR: Runtime op verification failed"):
        message = message.partition("^ ")[2].partition("\n")[0]
    with when(mlir.value("arith.xori", [assertion.operands[0], number(1, 1)], integer(1))):
        call("occ_gpu_fail", c_string(place_of(assertion.location) + message))
    assertion.erase()


def _leave_stream(alloc: Operation) -> None:
    """Upstream puts an allocation of managed memory on a stream, and then cannot lower it."""
    waits, *rest = alloc.attributes["operandSegmentSizes"]
    plain = mlir.create(
        "gpu.alloc",
        list(alloc.operands)[waits:],
        [alloc.results[0].type],
        operandSegmentSizes=mlir.segments(0, *rest),
        hostShared=ir.UnitAttr.get(),
    )
    replace(alloc, plain.result, alloc.operands[0])


def _keep_stack(launch: Operation) -> None:
    """A launch puts its arguments on the stack, which a loop of them would fill."""
    saved = mlir.value("llvm.intr.stacksave", [], pointer_type())
    with ir.InsertionPoint.after(launch):
        mlir.create("llvm.intr.stackrestore", [saved])


def run(program: Program) -> None:
    module = program.module.operation
    with module.context, ir.Location.unknown():
        for op in mlir.find(module, {"cf.assert"}):
            with before(op):
                _fail_unless(op)
        run_passes(module, "convert-scf-to-cf,func.func(gpu-async-region)")
        for op in mlir.find(module, {"gpu.alloc"}):
            if "hostShared" in op.attributes and len(op.results) > 1:
                with before(op):
                    _leave_stream(op)
        run_passes(module, "gpu-to-llvm,convert-to-llvm,reconcile-unrealized-casts,canonicalize")
        for op in mlir.find(module, {"gpu.launch_func"}):
            with before(op):
                _keep_stack(op)
