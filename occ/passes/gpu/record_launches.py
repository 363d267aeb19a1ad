"""Turns each launch into a call that adds it to the run's commands. Binaries become constants."""

import math
import struct

from occ.codegen.common import runtime_calls
from occ.codegen.common.runtime_calls import address_of
from occ.codegen.gpu import air, memory
from occ.codegen.gpu.arguments import host_words
from occ.codegen.gpu.building import (
    Index,
    ancestors,
    before,
    constant_of,
    integer,
    refusal,
    replace,
    resolve,
    store,
)
from occ.codegen.gpu.calls import call, constant_bytes
from occ.codegen.gpu.kernels import WORKGROUP_BYTES, target_gpu
from occ.ir import mlir
from occ.ir.mlir import Operation, Value, ir
from occ.ir.program import MODEL, Program
from occ.targets.gpus import GPU

_HEADER = struct.Struct("<8q96s")  # `kernel` in occ/runtime/c/commands.h


def _kernel_record(op: Operation, number: int, block: list[Value], buffers: int, gpu: GPU) -> bytes:
    from torch_mlir.dialects.gpu import ObjectAttr

    module, name = op.attributes["kernel"].value
    binary, sizes = resolve(op, ir.FlatSymbolRefAttr.get(module)), list(map(constant_of, block))
    if binary.name != "gpu.binary" or None in sizes or len(name.encode()) >= 96:
        raise refusal(op, "a launch needs a binary, a constant workgroup size and a short name")
    image = ObjectAttr(binary.attributes["objects"][0]).object
    shared = op.attributes[WORKGROUP_BYTES].value if WORKGROUP_BYTES in op.attributes else 0
    matrix = gpu.matrix.shape if gpu.matrix else (0, 0, 0)
    threads = math.prod(filter(None, sizes))
    return (
        _HEADER.pack(number, threads, shared, len(image), buffers, *matrix, name.encode()) + image
    )


def _record(op: Operation, numbers: dict[str, int], gpu: GPU, is_model: bool) -> None:
    waits, *_, cluster, has_bytes, count, _ = op.attributes["operandSegmentSizes"]
    if cluster or has_bytes:
        raise refusal(op, f"{gpu.name} has no clusters or dynamic workgroup memory here")
    rest = list(op.operands)[waits:]
    number = numbers.setdefault(str(op.attributes["kernel"]), len(numbers))
    buffers = sum(memory.is_memref(x) << k for k, x in enumerate(rest[6:][: min(count, 63)]))
    kernel = constant_bytes(_kernel_record(op, number, rest[3:6], buffers, gpu))
    words = [word for value in rest[6:][:count] for word in host_words(value, is_model)]
    body = air.body(next(outer for outer in ancestors(op) if outer.name == "func.func"))
    with ir.InsertionPoint.at_block_begin(body):
        type_ = ir.MemRefType.get([len(words) + 1], integer(64))
        table = mlir.value("memref.alloca", [], type_, operandSegmentSizes=mlir.segments(0, 0))
    for place, word in enumerate(words):
        store(word, table, Index(place))
    arguments = [kernel, *rest[:3], address_of(table), Index(len(words)).value]
    if is_model:
        runtime_calls.call_runtime("occ_launch", body.arguments[0], *arguments)
    else:
        call("occ_gpu_dispatch", *arguments)
    replace(op, *(mlir.value("gpu.wait", list(op.operands)[:waits], x.type) for x in op.results))


def run(program: Program) -> None:
    module, numbers = program.module, dict[str, int]()
    with module.context, ir.Location.unknown():
        if program.kind == MODEL:
            runtime_calls.declare_runtime(module, has_device=True)
        for op in mlir.find(module.operation, {"gpu.launch_func"}):
            with before(op):
                _record(op, numbers, target_gpu(program), program.kind == MODEL)
        for op in mlir.find(module.operation, {"gpu.binary"}):
            op.erase()
