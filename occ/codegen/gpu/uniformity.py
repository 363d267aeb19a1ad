"""Finds what may differ between threads that run the same code."""

from occ.codegen.gpu import memory
from occ.codegen.gpu.building import ancestors
from occ.ir import mlir
from occ.ir.mlir import Operation, Value

_THREAD_IDS = {"gpu.thread_id", "gpu.lane_id", "gpu.global_id", "gpu.subgroup_id"}


def control_operands(op: Operation) -> list[Value]:
    """The values that decide which of the operation's regions run, and how often."""
    if op.name == "scf.while":
        return [list(op.regions[0].blocks[0].operations)[-1].operands[0]]
    return list(op.operands)[: 3 if op.name == "scf.for" else None]


class Uniformity:
    """A herd's tile indices do not count: inside one, the question is about a tile's lanes."""

    def __init__(self, root: Operation) -> None:
        self.varying: set[Value] = set()
        ops, known = list(mlir.walk(root)), -1
        while known < (known := len(self.varying)):
            for op in ops:
                self._visit(op)

    def is_uniform(self, op: Operation) -> bool:
        """Whether every thread reaches `op`, and with the same operands."""
        return self.varying.isdisjoint(op.operands) and all(map(self.agrees, ancestors(op)))

    def agrees(self, op: Operation) -> bool:
        """Whether the threads that reach a loop or a branch all go the same way through it."""
        return self.varying.isdisjoint(control_operands(op))

    def _visit(self, op: Operation) -> None:
        if op.name in ("scf.yield", "scf.condition", "scf.reduce", "scf.reduce.return"):
            if not self.varying.isdisjoint(op.operands):
                self._vary(op.parent)
        elif (
            op.name in _THREAD_IDS or _reads_private(op) or not self.varying.isdisjoint(op.operands)
        ):
            self._vary(op)

    def _vary(self, op: Operation) -> None:
        arguments = [x for region in op.regions for block in region.blocks for x in block.arguments]
        keeps_count = op.name == "scf.for" and self.agrees(op)
        self.varying.update(op.results, arguments[keeps_count:])


def _reads_private(op: Operation) -> bool:
    return any(
        memory.is_memref(x) and memory.space_of(x.type) == memory.PRIVATE and memory.access(op, i)
        for i, x in enumerate(op.operands)
    )
