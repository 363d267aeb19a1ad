"""Spells a matrix instruction as its lanes' exchange through workgroup memory, for the emulator."""

import math

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.gpu import memory
from occ.codegen.gpu.barriers import barrier
from occ.codegen.gpu.building import before, convert, replace, thread_number
from occ.codegen.gpu.kernels import kernel_of, known_threads, target_gpu
from occ.codegen.gpu.shapes.matrix_tiles import stepped
from occ.codegen.gpu.workgroup import add_attribution
from occ.ir import arith, mlir
from occ.ir.index import Dim
from occ.ir.mlir import Operation, Value, ir
from occ.ir.program import Program
from occ.ir.scalar import Tensor
from occ.ir.semantics import F32
from occ.targets.matrices import Layout, Matrix


def _elements(vector: Value) -> list[Value]:
    count, element = math.prod(vector.type.shape), vector.type.element_type
    flat = convert("vector.shape_cast", vector, ir.VectorType.get([count], element))
    parts = mlir.create("vector.to_elements", [flat], [element] * count).results
    return [convert("arith.extf", x, arith.type_of(F32)) for x in parts]


def _places(layout: Layout | None, lane: Dim) -> list[tuple[Dim, Dim]]:
    assert layout
    first, second = stepped(lane, layout.lane)
    steps = (stepped(k, layout.position) for k in range(2 ** len(layout.position)))
    return [(first + a, second + b) for a, b in steps]


def _emulate(program: Program, op: Operation, matrix: Matrix, lanes: int, buffers: dict) -> Value:
    kernel, (rows, columns, depth) = kernel_of(op), matrix.shape
    subgroups, code = (known_threads(kernel) or lanes) // lanes, Code(program.target, payload.emit)
    tiles = Tensor(F32, (subgroups, rows + columns, depth))
    if kernel not in buffers:
        type_ = ir.MemRefType.get([tiles.size], arith.type_of(F32))
        buffers[kernel] = add_attribution(kernel, memory.in_space(type_, memory.WORKGROUP))
    code.values[tiles] = buffers[kernel]
    subgroup, lane = code.unflatten(code.new_symbol(thread_number().value), (subgroups, lanes))
    left, right, sums = map(_elements, op.operands)
    for first, layout, values in (0, matrix.left, left), (rows, matrix.right, right):
        for (line, k), value in zip(_places(layout, lane), values):
            payload.store(code, tiles[subgroup, first + line, k], value)
    barrier("subgroup")
    with code.loop(depth, sums) as loop:
        terms = (
            tiles[subgroup, row, loop.index] * tiles[subgroup, rows + column, loop.index]
            for row, column in _places(matrix.result, lane)
        )
        loop.values = [
            payload.combine(code, "add", F32, x, payload.emit(code, y))
            for x, y in zip(loop.values, terms)
        ]
    barrier("subgroup")
    return mlir.value("vector.from_elements", loop.values, op.result.type)


def run(program: Program) -> None:
    module, gpu, buffers = program.module, target_gpu(program), dict[Operation, Value]()
    with module.context, ir.Location.unknown():
        for op in mlir.find(module.operation, {"nvgpu.mma.sync", "amdgpu.mfma"}):
            assert gpu.matrix and gpu.lanes
            with before(op):
                replace(op, _emulate(program, op, gpu.matrix, gpu.lanes, buffers))
