"""Spells puts and gets as copies to and from a queue for each receiver of each workgroup."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import (
    Index,
    before,
    index_cast,
    integer,
    load,
    loop,
    move_operations,
    number,
    operations,
    product,
    refusal,
    store,
    when,
)
from occ.codegen.gpu.tiles import sizes_of
from occ.ir import mlir
from occ.ir.mlir import Operation, Value, ir

_HEAD, _TAIL = Index(0), Index(1)


@dataclass(frozen=True)
class _Queues:
    elements: Value
    first: Index  # of this workgroup's
    capacity: int
    ends: Value  # a head and a tail for each receiver


def take_turns(herd: Operation, is_descending: bool) -> None:
    """Runs the herd once for each of its tiles, in which only that tile acts."""
    sizes, body = [Index(size) for size in sizes_of(herd)], air.body(herd)
    ops, count = operations(body), product(sizes)
    with before(herd), loop(count) as turn:
        acting = count - 1 - turn if is_descending else turn
        move_operations([herd], ir.InsertionPoint.current)
    with before(ops[0]):
        tile = _flattened([Index(x) for x in body.arguments][::-1], sizes[::-1])
        with when(tile.equals(acting)):
            move_operations(ops, ir.InsertionPoint.current)


def _flattened(position: Sequence[Index], sizes: Sequence[Index]) -> Index:
    total = Index(0)
    for index, size in zip(position, sizes):
        total = total * size + index
    return total


def lower_to_queues(launch: Operation, capacities: Mapping[str, int]) -> None:
    queues: dict[str, _Queues] = {}
    for herd in mlir.find(launch, {air.HERD}):
        if (ends := mlir.find(herd, air.TRANSFERS)) and mlir.find(herd, {"gpu.lane_id"}):
            raise refusal(ends[0], "a herd that reads gpu.lane_id cannot use a channel")
    for op in mlir.find(launch, air.TRANSFERS):
        end = air.End.of(op)
        if end.channel not in queues:
            queues[end.channel] = _allocated(launch, end, capacities[end.channel])
        if (held := queues[end.channel].elements.type.element_type) != end.memref.type.element_type:
            raise refusal(op, f"@{end.channel} carries {held} elsewhere in this launch")
        with before(op):
            _transfer(end, queues[end.channel], op.name == air.PUT)
        op.erase()


def _allocated(launch: Operation, end: air.End, capacity: int) -> _Queues:
    receivers, sizes = math.prod(end.shape), [Index.of(x) for x in launch.operands]
    with before(launch):
        total = product(sizes) * (receivers * capacity)
        elements = _allocate(
            ir.MemRefType.get([mlir.DYNAMIC], end.memref.type.element_type), total.value
        )
    with ir.InsertionPoint.after(launch), launch.location:
        mlir.create("memref.dealloc", [elements])
    with ir.InsertionPoint.at_block_begin(air.body(launch)), launch.location:
        ends = _allocate(
            memory.in_space(ir.MemRefType.get([receivers, 2], integer(64)), memory.WORKGROUP)
        )
        with loop(Index(receivers)) as receiver:
            for which in _HEAD, _TAIL:
                store(number(0, 64), ends, receiver, which)
        workgroup = _flattened([Index(x) for x in air.body(launch).arguments], sizes)
        return _Queues(elements, workgroup * (receivers * capacity), capacity, ends)


def _allocate(type_: ir.Type, *sizes: Value) -> Value:
    return mlir.value(
        "memref.alloc", sizes, type_, operandSegmentSizes=mlir.segments(len(sizes), 0)
    )


def _transfer(end: air.End, queues: _Queues, is_put: bool) -> None:
    own = air.Side(end.memref, *([Index.of(x) for x in each] for each in end.lists))
    count = product(own.sizes or list(map(Index, end.memref.type.shape)))
    with ExitStack() as loops:
        place = [
            loops.enter_context(loop(Index(size))) if is_all else Index.of(x)
            for x, size, is_all in zip(end.indices, end.shape, end.spreads)
        ]
        receiver = _flattened(place, list(map(Index, end.shape)))
        head, tail = (
            Index(index_cast(load(queues.ends, receiver, x), ir.IndexType.get()))
            for x in (_HEAD, _TAIL)
        )
        start = queues.first + receiver * queues.capacity + (tail if is_put else head)
        queued = air.Side(queues.elements, [start], [count], [Index(1)])
        air.create_copy(*((queued, own) if is_put else (own, queued)))
        changes = {_TAIL: tail + count}
        if not is_put:
            is_empty, zero = (head + count).equals(tail), Index(0).value
            changes = {
                which: Index(mlir.value("arith.select", [is_empty, zero, x.value], zero.type))
                for which, x in ((_HEAD, head + count), (_TAIL, tail))
            }
        for which, value in changes.items():
            store(index_cast(value.value, integer(64)), queues.ends, receiver, which)
