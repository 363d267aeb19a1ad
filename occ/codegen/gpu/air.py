"""AIR's operations, as the frontend leaves them.

A launch, segment or herd has its sizes as operands, and a body whose arguments are its indices.
The body uses outer values directly, and has no terminator. Tokens are constants that nothing reads.
A put or a get carries what its channel's declaration said.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from occ.codegen.gpu.building import Index
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value, ir

LAUNCH, SEGMENT, HERD = HIERARCHY = ("air.launch", "air.segment", "air.herd")
DMA = "air.dma_memcpy_nd"
CHANNEL = "air.channel"
PUT, GET = TRANSFERS = ("air.channel.put", "air.channel.get")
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
    groups = _groups(copy)
    target, source = (
        Side(memref, *([Index.of(x) for x in group] for group in lists))
        for (memref,), *lists in (groups[:4], groups[4:])
    )
    return target, source


def create_copy(target: Side, source: Side) -> None:
    groups = [
        group
        for x in (target, source)
        for group in (
            [x.memref],
            *([i.value for i in each] for each in (x.offsets, x.sizes, x.strides)),
        )
    ]
    operands = [value for group in groups for value in group]
    mlir.create(DMA, operands, groups=mlir.segments(*map(len, groups)))


def channel_of(transfer: Operation) -> str:
    return transfer.attributes["channel"].value


@dataclass(frozen=True)
class End:
    """A put or a get."""

    channel: str
    memref: Value
    lists: Sequence[Sequence[Value]]  # its offsets, sizes and strides
    indices: Sequence[Value]
    extents: Sequence[int]  # of the indices
    shape: Sequence[int]  # of the receivers

    @staticmethod
    def of(op: Operation) -> "End":
        (memref,), *lists, indices = _groups(op)
        senders, receivers = (list(op.attributes[name]) for name in ("senders", "receivers"))
        extents = senders if op.name == PUT else receivers
        return End(channel_of(op), memref, lists, indices, extents, receivers)

    @property
    def spreads(self) -> list[bool]:
        """For each index, whether a put goes to all the receivers along it."""
        return [extent != size for extent, size in zip(self.extents, self.shape)]


def _groups(op: Operation) -> list[list[Value]]:
    operands = iter(op.operands)
    return [list(islice(operands, count)) for count in op.attributes["groups"]]
