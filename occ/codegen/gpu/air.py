"""AIR's operations, as the frontend leaves them.

A launch, segment or herd has its sizes as operands, and a body whose arguments are its indices.
The body uses outer values directly, and has no terminator.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from occ.codegen.gpu.building import Index
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir

LAUNCH, SEGMENT, HERD = HIERARCHY = ("air.launch", "air.segment", "air.herd")
DMA = "air.dma_memcpy_nd"
COPIES = (DMA, "memref.copy")
WAVEFRONT_LANES = 64
WAVEFRONT_OPS = {"gpu.lane_id", "gpu.shuffle", "gpu.subgroup_reduce", "gpu.subgroup_id"}
WAVEFRONT_OPS |= {"gpu.subgroup_size", "gpu.num_subgroups"}


def create(kind: str, sizes: Sequence[Value], name: str = "_") -> Operation:
    # MLIR takes an unknown operation with exactly one region for a symbol table.
    op = mlir.create(kind, sizes, regions=2)
    if name != "_":
        op.attributes["name"] = ir.StringAttr.get(name)
    mlir.add_block(op, [ir.IndexType.get()] * len(sizes))
    return op


def body(op: Operation) -> Block:
    return op.regions[0].blocks[0]


@dataclass(frozen=True)
class Side:
    """The destination or the source of a copy. An empty list takes its default."""

    memref: Value
    offsets: Sequence[Index] = ()
    sizes: Sequence[Index] = ()
    strides: Sequence[Index] = ()


def sides(copy: Operation) -> tuple[Side, Side]:
    """The destination and the source of a DMA or a memref.copy."""
    if copy.name != DMA:
        return Side(copy.operands[1]), Side(copy.operands[0])
    operands = iter(copy.operands)
    groups = [list(islice(operands, count)) for count in copy.attributes["groups"]]
    target, source = (
        Side(memref, *([Index.of(x) for x in group] for group in lists))
        for (memref,), *lists in (groups[:4], groups[4:])
    )
    return target, source
