"""Puts barriers between the steps of a segment, where one depends on another's memory."""

from collections.abc import Container
from dataclasses import dataclass

from occ.codegen.gpu import memory
from occ.codegen.gpu.building import before, defining_op, operations
from occ.codegen.gpu.uniformity import Uniformity
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir

LANES = "occ.lanes"  # marks an operation on a whole 64-lane wavefront, whatever the GPU's own is


def barrier(scope: str = "workgroup") -> Operation:
    return mlir.create("gpu.barrier", scope=ir.Attribute.parse(f"#gpu.barrier_scope<{scope}>"))


def is_barrier(op: Operation, scope: str = "workgroup") -> bool:
    return op.name == "gpu.barrier" and scope in str(op.attributes["scope"])


@dataclass(frozen=True)
class _Access:
    buffer: Value | None  # a workgroup buffer, or None for any buffer of the space
    space: int
    writes: bool
    is_by_hand: bool  # in code written thread by thread, whose barriers are its author's business

    def conflicts(self, other: "_Access") -> bool:
        overlap = self.buffer is None or other.buffer is None or self.buffer == other.buffer
        both_by_hand = self.is_by_hand and other.is_by_hand
        is_ordered = (self.writes or other.writes) and not both_by_hand
        return self.space == other.space and overlap and is_ordered


def add_barriers(body: Block, steps: Container[Operation], uniformity: Uniformity) -> None:
    """`steps` are what occ shares out among the threads: herds, copies and one thread's turns."""

    def scan(block: Block, pending: set[_Access]) -> set[_Access]:
        """Takes and returns the accesses since the last barrier."""
        for op in operations(block):
            blocks = [inner for region in op.regions for inner in region.blocks]
            if is_barrier(op):
                pending = set()
            elif (
                op.name.startswith("scf.") and blocks and op not in steps and uniformity.agrees(op)
            ):
                # Until nothing is added, as a loop's next turn follows its last.
                known = None
                while known != (known := pending):
                    for inner in blocks:
                        pending = pending | scan(inner, pending)
                    if op.name == "scf.if":
                        break
            else:
                accesses = _accesses(op, op not in steps)
                if any(new.conflicts(old) for new in accesses for old in pending):
                    with before(op):
                        barrier()
                    pending = set()
                pending = pending | accesses
        return pending

    scan(body, set())


def _accesses(step: Operation, is_by_hand: bool) -> set[_Access]:
    return {
        _Access(_buffer_of(value), space, kind == "write", is_by_hand)
        for op in (step, *mlir.walk(step))
        for position, value in enumerate(op.operands)
        if memory.is_memref(value)
        and (space := memory.space_of(value.type)) != memory.PRIVATE
        and (kind := memory.access(op, position))
    }


def _buffer_of(view: Value) -> Value | None:
    """Global buffers are not told apart, since the caller may pass one buffer twice."""
    if defining_op(view := memory.source_of(view)) is not None:
        return None
    is_declared = view.owner.owner.operation.name == "gpu.launch"
    return view if is_declared and memory.space_of(view.type) == memory.WORKGROUP else None
