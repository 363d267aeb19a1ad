"""Maps what is inside a launch onto the threads of one workgroup.

The workgroup has the shape of the largest herd. Every thread runs the code between the herds,
except that they share its copies, and that one thread makes each of its other writes.
"""

import math
from dataclasses import dataclass

from occ.gpu import air, memory
from occ.gpu.barriers import LANES, add_barriers, barrier, is_barrier
from occ.gpu.building import (
    Index,
    ancestors,
    before,
    constant_of,
    dot,
    load,
    move_operations,
    operations,
    refusal,
    replace,
    store,
    unflatten,
)
from occ.gpu.copies import expand_copy
from occ.gpu.masking import guard, mask
from occ.gpu.uniformity import Uniformity
from occ.ir import mlir
from occ.ir.mlir import Operation, Value, ir
from occ.targets.gpus import MAX_THREADS

_COPIES = (air.DMA, "memref.copy")
_COPYING_THREADS = 256  # for a launch with no herd to give it a shape


@dataclass(frozen=True)
class Shape:
    """Of a herd. Its first index varies fastest from thread to thread."""

    tiles: tuple[int, ...]
    lanes: int = 1

    @staticmethod
    def of(herd: Operation) -> "Shape":
        sizes = [constant_of(size) for size in herd.operands]
        if not all(size and size > 0 for size in sizes):
            raise refusal(herd, "the sizes of a herd must be positive constants")
        lanes = air.WAVEFRONT_LANES if mlir.find(herd, {"gpu.lane_id"}) else 1
        shape = Shape(tuple(filter(None, sizes)), lanes)
        if shape.threads > MAX_THREADS:
            why = f" (it reads gpu.lane_id, so each tile has {lanes})" * (lanes > 1)
            cause = f"this herd needs {shape.threads} threads{why}"
            raise refusal(herd, f"{cause}, and a workgroup has at most {MAX_THREADS}")
        return shape

    @property
    def threads(self) -> int:
        return math.prod(self.tiles) * self.lanes

    @property
    def block(self) -> tuple[int, int, int]:
        x, *rest = self.tiles or (1,)
        return x * self.lanes, math.prod(rest), 1


def workgroup_shape(launch: Operation) -> Shape:
    if shapes := [Shape.of(herd) for herd in mlir.find(launch, {air.HERD})]:
        return max(shapes, key=lambda shape: shape.threads)
    only_copies = mlir.find(launch, _COPIES) and not mlir.find(launch, {"gpu.thread_id"})
    return Shape((_COPYING_THREADS if only_copies else 1,))


def distribute(launch: Operation, shape: Shape) -> None:
    """`launch` is a gpu.launch whose body still has herds and copies."""
    body, herds = air.body(launch), mlir.find(launch, {air.HERD})
    for herd in herds:
        _hoist_outer_barriers(herd)
    with before(operations(body)[0]):
        x, y = map(Index, list(body.arguments)[3:5])
        thread = dot([x, y], [Index(1), Index(shape.block[0] * (shape.block[1] > 1))])
        is_first = thread.equals(0)

    uniformity = Uniformity(launch)
    steps: set[Operation] = set(herds)
    for op in _between_herds(launch):
        if shape.threads == 1 or not uniformity.is_uniform(op):
            continue
        if _is_shared_copy(op):
            steps.add(op)
        elif op.name not in _COPIES and _has_shared_effect(op):
            steps.add(_do_once(op, launch, is_first))
    if shape.threads > 1:
        add_barriers(body, steps, uniformity)

    for herd in herds:
        _inline_herd(herd, thread, shape.threads, uniformity)
    for copy in mlir.find(launch, _COPIES):
        expand_copy(copy, *((thread, shape.threads) if copy in steps else (0, 1)))


def _between_herds(outer: Operation) -> list[Operation]:
    return [
        op
        for op in mlir.walk(outer)
        if not any(x.name == air.HERD or x.name.startswith("linalg.") for x in ancestors(op))
    ]


def _hoist_outer_barriers(herd: Operation) -> None:
    while (ops := operations(air.body(herd))) and is_barrier(ops[-1]):
        ops[-1].move_after(herd)


def _is_shared_copy(op: Operation) -> bool:
    """Private memory is each thread's own, so each thread makes the whole of such a copy."""
    return op.name in _COPIES and all(
        memory.space_of(side.memref.type) != memory.PRIVATE for side in air.sides(op)
    )


def _has_shared_effect(op: Operation) -> bool:
    spaces = {
        (memory.space_of(value.type) == memory.PRIVATE, memory.access(op, position))
        for position, value in enumerate(op.operands)
        if memory.is_memref(value)
    }
    is_private = any(private and kind for private, kind in spaces)
    return op.name == "gpu.printf" or ((False, "write") in spaces and not is_private)


def _do_once(op: Operation, launch: Operation, is_first: Value) -> Operation:
    """The first thread runs it, and passes its results on through workgroup memory."""
    ops = [op]
    for result in op.results:
        slot = add_attribution(launch, memory.in_space(ir.MemRefType.get([], result.type), 3))
        with ir.InsertionPoint.after(op), op.location:
            copy = load(slot)
        result.replace_all_uses_with(copy)
        with ir.InsertionPoint.after(op), op.location:
            store(result, slot)
        ops += [use.owner.operation for use in result.uses]
    return guard(ops, is_first)


def add_attribution(launch: Operation, type_: ir.Type) -> Value:
    """Declares workgroup or private memory. The former's arguments must come first."""
    body, key = air.body(launch), "workgroup_attributions"
    added = body.add_argument(type_, launch.location)
    if memory.space_of(type_) == memory.PRIVATE:
        return added
    count = launch.attributes[key].value if key in launch.attributes else 0
    launch.attributes[key] = mlir.i64_attr(count + 1)
    first_private = next(
        i for i, x in enumerate(body.arguments) if x == added or _is_private_buffer(x)
    )
    for _ in range(len(body.arguments) - 1 - first_private):
        old = body.arguments[first_private]
        old.replace_all_uses_with(body.add_argument(old.type, launch.location))
        body.erase_argument(first_private)
    return added


def _is_private_buffer(value: Value) -> bool:
    return memory.is_memref(value) and memory.space_of(value.type) == memory.PRIVATE


def _inline_herd(herd: Operation, thread: Index, threads: int, uniformity: Uniformity) -> None:
    shape, body = Shape.of(herd), air.body(herd)
    with before(herd):
        member = thread if shape.threads == threads else thread % shape.threads
        tile = unflatten(member // shape.lanes, [Index(n) for n in reversed(shape.tiles)])
        for argument, index in zip(body.arguments, reversed(tile)):
            argument.replace_all_uses_with(index.value)
        if shape.lanes > 1:
            _use_lanes(herd, thread % shape.lanes, uniformity)
        if shape.threads < threads:
            mask(herd, thread.is_below(shape.threads))
    move_operations(operations(body), ir.InsertionPoint(herd))
    herd.erase()


def _use_lanes(herd: Operation, lane: Index, uniformity: Uniformity) -> None:
    for copy in mlir.find(herd, _COPIES):
        if _is_shared_copy(copy) and uniformity.is_uniform(copy):
            for place in (ir.InsertionPoint(copy), ir.InsertionPoint.after(copy)):
                with place:
                    barrier("subgroup")
            expand_copy(copy, lane, air.WAVEFRONT_LANES)
    for op in list(mlir.walk(herd)):
        if op.name == "gpu.lane_id":
            replace(op, lane.value)
        elif op.name in air.WAVEFRONT_OPS or is_barrier(op, "subgroup"):
            op.attributes[LANES] = mlir.i64_attr(air.WAVEFRONT_LANES)
