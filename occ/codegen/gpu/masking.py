"""Lets only some of a workgroup's threads run a piece of code, while all meet at its barriers."""

from itertools import groupby

from occ.codegen.gpu import memory
from occ.codegen.gpu.barriers import is_barrier
from occ.codegen.gpu.building import (
    ancestors,
    before,
    defining_op,
    move_operations,
    operations,
    refusal,
)
from occ.codegen.gpu.uniformity import control_operands
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir


def guard(ops: list[Operation], condition: Value) -> Operation:
    """Runs consecutive operations only if `condition`. Otherwise their results are poison."""
    inside = {*ops, *(inner for op in ops for inner in mlir.walk(op))}
    results = [
        result
        for op in ops
        for result in op.results
        if any(use.owner.operation not in inside for use in result.uses)
    ]
    with before(ops[0]):
        branch = mlir.create("scf.if", [condition], [x.type for x in results], regions=2)
        with ir.InsertionPoint(mlir.add_block(branch)) as place:
            move_operations(ops, place)
            inside.add(mlir.create("scf.yield", results).operation)
        if results:
            with ir.InsertionPoint(mlir.add_block(branch, region=1)):
                mlir.create("scf.yield", [mlir.value("ub.poison", [], x.type) for x in results])
    for old, new in zip(results, branch.results):
        old.replace_all_uses_except(new, list(inside))
    return branch.operation


def mask(herd: Operation, is_active: Value) -> None:
    """Idle threads follow the herd only along the way to its barriers.

    They must have been given the indices of a real tile, so that what they compute is valid.
    """
    for op in mlir.find(herd, {"gpu.all_reduce"}):
        raise refusal(op, "gpu.all_reduce spans the workgroup, and this herd is only part of it")
    barriers = [op for op in mlir.walk(herd) if is_barrier(op)]
    inside = set(mlir.walk(herd))
    path = {outer for op in barriers for outer in (op, *ancestors(op))} & inside
    needed = _sources([value for op in path for value in control_operands(op)], inside, path)

    def runs_on_all(op: Operation) -> bool:
        return op in path or op in needed or op.has_trait(ir.IsTerminatorTrait)

    def mask_block(block: Block) -> None:
        runs = groupby(operations(block), runs_on_all)
        for is_for_all, ops in [(key, list(run)) for key, run in runs]:
            if not is_for_all:
                guard(ops, is_active)
                continue
            for region in (region for op in ops if op in path for region in op.regions):
                for inner in region.blocks:
                    mask_block(inner)

    mask_block(herd.regions[0].blocks[0])


def _sources(values: list[Value], inside: set[Operation], path: set[Operation]) -> set[Operation]:
    """The operations that those values are computed by."""
    found: set[Operation] = set()
    while values:
        value = values.pop()
        op = defining_op(value) or value.owner.owner.operation
        if op not in inside or op in found:
            continue
        if op in path:
            is_counter = op.name == "scf.for" and value == op.regions[0].blocks[0].arguments[0]
            if not is_counter:
                found.add(op)
                ends = [operations(block)[-1] for region in op.regions for block in region.blocks]
                values += [x for each in (op, *ends) for x in each.operands]
            continue
        found.add(op)
        for each in (op, *mlir.walk(op)):
            _check_repeatable(each)
            values += each.operands
    return found


def _check_repeatable(op: Operation) -> None:
    for position, value in enumerate(op.operands):
        kind = memory.is_memref(value) and memory.access(op, position)
        if kind == "write" or (kind and memory.space_of(value.type) == memory.PRIVATE):
            raise refusal(
                op,
                "this decides whether a barrier is reached, in a herd that is smaller than another"
                " in its launch, whose spare threads cannot follow it",
                "give the herds the same size",
            )
