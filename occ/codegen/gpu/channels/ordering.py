"""Moves the parts of a launch that put into a channel ahead of those that get from it.

Parts that touch the same memory keep their order, and so do the puts or the gets of one channel.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import (
    Index,
    ancestors,
    constant_of,
    defining_op,
    move_operations,
    operations,
)
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir

_OUTPUT = "what is printed"


@dataclass(frozen=True)
class _Footprint:
    reads: frozenset
    writes: frozenset  # buffers, and the ends of channels as (put or get, name)

    @staticmethod
    def of(ops: Iterable[Operation]) -> "_Footprint":
        found: dict[str | None, set] = {"read": set(), "write": set(), None: set()}
        for op in ops:
            if op.name in air.TRANSFERS:
                found["write"].add((op.name, air.channel_of(op)))
            elif op.name in ("gpu.printf", "gpu.barrier", "cf.assert"):
                found["write"].add(_OUTPUT)
            for position, value in enumerate(op.operands):
                if memory.is_memref(value):
                    found[memory.access(op, position)].update(_buffers(value))
        return _Footprint(frozenset(found["read"]), frozenset(found["write"]))

    def conflicts(self, other: "_Footprint") -> bool:
        return bool(self.writes & (other.reads | other.writes) or self.reads & other.writes)

    def channels(self, end: str) -> set[str]:
        return {x[1] for x in self.writes if isinstance(x, tuple) and x[0] == end}


def _sources(values: Iterable[Value]) -> Iterator[Value]:
    """The values, and all that they may have been computed from."""
    pending, seen = list(values), set[Value]()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            yield value
            owner = defining_op(value) or value.owner.owner.operation
            if owner.name != "func.func":
                ends = [
                    operations(b)[-1] for r in owner.regions for b in r.blocks if len(b.operations)
                ]
                yields = [
                    end for end in ends if end.name.startswith("scf.") and not len(end.regions)
                ]
                pending += [x for op in (owner, *yields) for x in op.operands]


def _buffers(view: Value) -> set[Value]:
    return {memory.source_of(x) for x in _sources([view]) if memory.is_memref(x)}


def order_for_channels(launch: Operation) -> None:
    for segment in mlir.find(launch, {air.SEGMENT}):
        if all(constant_of(size) == 1 for size in segment.operands):
            with ir.InsertionPoint(segment) as place:
                for index in air.body(segment).arguments:
                    index.replace_all_uses_with(Index(0).value)
                move_operations(operations(air.body(segment)), place)
            segment.erase()
    _order(air.body(launch))


def _order(block: Block) -> None:
    waiting = [op for op in operations(block) if not op.has_trait(ir.IsTerminatorTrait)]
    with ir.InsertionPoint.at_block_begin(block):
        mark = Index(0).value.owner.operation
    prints = {op: _Footprint.of([op, *mlir.walk(op)]) for op in waiting}
    filled = set[str]()
    while waiting:
        free = (op for k, op in enumerate(waiting) if not _follows(op, waiting[:k], prints))
        stuck = []
        for op in free:
            if not _awaited(op, waiting, prints):
                break
            stuck.append(op)
        else:
            if parts := next(((x, p) for x in waiting if len(p := _split(x)) > 1), None):
                place = waiting.index(parts[0])
                waiting[place : place + 1] = parts[1]
                prints |= {x: _Footprint.of([x, *mlir.walk(x)]) for x in parts[1]}
                del prints[parts[0]]
                parts[0].erase()
                continue
            op = next((x for x in stuck if prints[x].channels(air.GET) <= filled), stuck[0])
        waiting.remove(op)
        op.move_before(mark)
        filled |= prints[op].channels(air.PUT)
        if prints[op].channels(air.PUT) & prints[op].channels(air.GET):
            for inner in (block for region in op.regions for block in region.blocks):
                _order(inner)
    mark.erase()


def _follows(op: Operation, earlier: list[Operation], prints: dict[Operation, _Footprint]) -> bool:
    used = {defining_op(x) for each in (op, *mlir.walk(op)) for x in each.operands}
    return any(other in used or prints[op].conflicts(prints[other]) for other in earlier)


def _awaited(op: Operation, waiting: list[Operation], prints: dict[Operation, _Footprint]) -> bool:
    """Whether a part that has yet to run puts into a channel that this one gets from."""
    wanted = prints[op].channels(air.GET)
    return bool(wanted) and any(wanted & prints[x].channels(air.PUT) for x in waiting if x != op)


def _effects(nest: Operation) -> list[Operation]:
    return [op for op in mlir.walk(nest) if _Footprint.of([op]).writes]


def _split(nest: Operation) -> list[Operation]:
    """Copies of a loop nest that each keep one of its independent strands, if it has several."""
    effects = _effects(nest)
    if any(len(op.results) for op in effects) or any(True for x in nest.results for _ in x.uses):
        return []
    strands: list[tuple[set[int], list[Operation]]] = []
    inside = {nest, *mlir.walk(nest)}
    for number, op in enumerate(effects):
        around = [op, *mlir.walk(op), *(x for x in ancestors(op) if x in inside)]
        inputs = map(defining_op, _sources(x for each in around for x in each.operands))
        numbers, ops = {number}, [op, *mlir.walk(op), *(x for x in inputs if x in inside and x)]
        own = _Footprint.of(ops)
        for strand in [x for x in strands if _Footprint.of(x[1]).conflicts(own)]:
            strands.remove(strand)
            numbers, ops = numbers | strand[0], ops + strand[1]
        strands.append((numbers, ops))
    if len(strands) < 2:
        return []
    copies = []
    for numbers, _ in sorted(strands, key=lambda strand: min(strand[0])):
        copies.append(nest.clone(ip=ir.InsertionPoint(nest)).operation)
        for number, op in reversed(list(enumerate(_effects(copies[-1])))):
            if number not in numbers:
                op.erase()
    return copies
