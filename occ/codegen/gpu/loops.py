"""Turns an scf.parallel into a nest of scf.for, which is how a kernel's thread runs it."""

from collections.abc import Sequence

from occ.codegen.gpu import air
from occ.codegen.gpu.building import before, move_operations, operations, replace
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir


def run_in_order(parallel: Operation) -> None:
    rank, operands = len(air.body(parallel).arguments), list(parallel.operands)

    def nest(ids: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
        if len(ids) == rank:
            reduction = _inlined(air.body(parallel), ids)
            pairs = zip(reduction.regions, carried, reduction.operands)
            return [_inlined(region.blocks[0], pair).operands[0] for region, *pair in pairs]
        bounds, types = operands[len(ids) : 3 * rank : rank], [x.type for x in carried]
        op = mlir.create("scf.for", [*bounds, *carried], types, regions=1)
        with ir.InsertionPoint(block := mlir.add_block(op, [ir.IndexType.get(), *types])):
            index, *rest = block.arguments
            mlir.create("scf.yield", nest([*ids, index], rest))
        return list(op.results)

    with before(parallel):
        replace(parallel, *nest([], operands[3 * rank :]))


def _inlined(block: Block, arguments: Sequence[Value]) -> Operation:
    """Returns the terminator, which stays behind."""
    for old, new in zip(block.arguments, arguments):
        old.replace_all_uses_with(new)
    *ops, end = operations(block)
    move_operations(ops, ir.InsertionPoint.current)
    return end
