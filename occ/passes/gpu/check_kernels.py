"""Refuses a kernel that needs more threads or memory than the target has, and notes its needs."""

from occ.codegen.gpu import memory
from occ.codegen.gpu.building import refusal, resolve
from occ.codegen.gpu.kernels import WORKGROUP_BYTES, attributions, known_threads, workgroup_globals
from occ.ir import mlir
from occ.ir.program import Program
from occ.targets.gpus import MAX_PRIVATE_BYTES, MAX_THREADS


def run(program: Program) -> None:
    gpu, needs = program.target.gpu, {}
    for kernel in mlir.find(program.module.operation, {"gpu.func"}):
        workgroup, private = attributions(kernel)
        workgroup += [ops[0].result for ops in workgroup_globals(kernel).values()]
        if not all(buffer.type.has_static_shape for buffer in workgroup + private):
            raise refusal(kernel, "workgroup and private memory need a static shape")
        shared, own = (sum(memory.byte_size(x.type) for x in xs) for xs in (workgroup, private))
        limits = [
            (known_threads(kernel) or 0, MAX_THREADS, "threads in a workgroup"),
            (own, MAX_PRIVATE_BYTES, "bytes of private memory"),
        ]
        if gpu:
            limits.append((shared, gpu.workgroup_bytes, f"bytes of {gpu.name}'s workgroup memory"))
        for needed, limit, what in limits:
            if needed > limit:
                raise refusal(kernel, f"this kernel needs {needed} {what}, and can have {limit}")
        needs[kernel] = shared
    with program.module.context:
        for op in mlir.find(program.module.operation, {"gpu.launch_func"}):
            if shared := needs.get(resolve(op, op.attributes["kernel"]), 0):
                op.attributes[WORKGROUP_BYTES] = mlir.i64_attr(shared)
