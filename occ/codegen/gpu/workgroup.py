"""Maps what is inside a launch onto the threads of one workgroup.

The workgroup has the shape of the largest herd. Every thread runs the code between the herds,
except that they share its copies, and that one thread makes each of its other writes.
"""

from functools import reduce

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.barriers import LANES, add_barriers, barrier, is_barrier
from occ.codegen.gpu.building import (
    Index,
    ancestors,
    before,
    dot,
    load,
    move_operations,
    operations,
    refusal,
    replace,
    store,
    unflatten,
)
from occ.codegen.gpu.copies import expand_copy
from occ.codegen.gpu.masking import guard, mask
from occ.codegen.gpu.tiles import Shape, Tiling, sizes_of
from occ.codegen.gpu.uniformity import Uniformity
from occ.ir import mlir
from occ.ir.mlir import Operation, Value, ir


def distribute(launch: Operation, tiling: Tiling) -> None:
    """`launch` is a gpu.launch whose body still has herds and copies."""
    body, herds, shape = air.body(launch), list(tiling.grids), tiling.workgroup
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
        elif op.name not in air.COPIES and _has_shared_effect(op):
            steps.add(_do_once(op, launch, is_first))
    if shape.threads > 1:
        add_barriers(body, steps, uniformity)

    for herd in herds:
        _inline_herd(herd, tiling.grids[herd], thread, shape.threads, uniformity)
    for copy in mlir.find(launch, air.COPIES):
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
    return op.name in air.COPIES and all(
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


def _inline_herd(
    herd: Operation, grid: Shape, thread: Index, threads: int, uniformity: Uniformity
) -> None:
    body, sizes = air.body(herd), [*sizes_of(herd), *[1] * len(grid.tiles)]
    with before(herd):
        member = thread if grid.threads == threads else thread % grid.threads
        tile = unflatten(member // grid.lanes, [Index(n) for n in reversed(grid.tiles)])[::-1]
        bounds = [(thread, grid.threads)] if grid.threads < threads else []
        for axis, (extent, size) in enumerate(zip(grid.tiles, sizes)):
            if size < extent:
                bounds.append((tile[axis], size))
                tile[axis] %= size
        for argument, index in zip(body.arguments, tile):
            argument.replace_all_uses_with(index.value)
        if grid.lanes > 1:
            if not mlir.find(herd, {"gpu.lane_id"}):
                _keep_lanes_in_step(herd, uniformity)
            _use_lanes(herd, thread % grid.lanes, uniformity)
        if bounds:
            mask(herd, reduce(_both, (index.is_below(bound) for index, bound in bounds)))
    move_operations(operations(body), ir.InsertionPoint(herd))
    herd.erase()


def _both(a: Value, b: Value) -> Value:
    return mlir.value("arith.andi", [a, b], a.type)


def _keep_lanes_in_step(herd: Operation, uniformity: Uniformity) -> None:
    """The herd is written for one thread a tile. All lanes read an element before any writes it."""
    accesses = [
        (op, memory.source_of(value), memory.access(op, position))
        for op in mlir.walk(herd)
        for position, value in enumerate(op.operands)
        if memory.is_memref(value) and memory.space_of(value.type) != memory.PRIVATE
    ]
    read = {buffer for _, buffer, kind in accesses if kind == "read"}
    for op, buffer, kind in accesses:
        is_shared_out = _is_shared_copy(op) and uniformity.is_uniform(op)
        if kind != "write" or buffer not in read or is_shared_out:
            continue
        if not all(map(uniformity.agrees, ancestors(op))):
            raise refusal(
                op,
                "a tile's lanes may part ways before this write to memory that they also read"
                " (its launch reads gpu.lane_id, so each tile is a wavefront)",
                "write it only where gpu.lane_id is 0",
            )
        _fence(op)


def _fence(op: Operation) -> None:
    for place in (ir.InsertionPoint(op), ir.InsertionPoint.after(op)):
        with place:
            barrier("subgroup")


def _use_lanes(herd: Operation, lane: Index, uniformity: Uniformity) -> None:
    for copy in mlir.find(herd, air.COPIES):
        if _is_shared_copy(copy) and uniformity.is_uniform(copy):
            _fence(copy)
            expand_copy(copy, lane, air.WAVEFRONT_LANES)
    for op in list(mlir.walk(herd)):
        if op.name == "gpu.lane_id":
            replace(op, lane.value)
        elif op.name in air.WAVEFRONT_OPS or is_barrier(op, "subgroup"):
            op.attributes[LANES] = mlir.i64_attr(air.WAVEFRONT_LANES)
