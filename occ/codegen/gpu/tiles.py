"""Decides, once for a launch, which of the workgroup's threads make up each tile of its herds.

If any herd reads `gpu.lane_id`, a tile is a wavefront, and otherwise it is a thread. Herds that
pass private memory on are laid out alike, so that a tile meets the threads that it had before.
"""

import math
from dataclasses import dataclass
from itertools import zip_longest

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import ancestors, constant_of, refusal
from occ.codegen.gpu.uniformity import Uniformity
from occ.ir import mlir
from occ.ir.mlir import Operation
from occ.targets.gpus import MAX_THREADS

_COPYING_THREADS = 256  # for a launch with no herd to give it a shape


@dataclass(frozen=True)
class Shape:
    """Of a grid of tiles. Its first index varies fastest from thread to thread."""

    tiles: tuple[int, ...]
    lanes: int = 1

    @property
    def threads(self) -> int:
        return math.prod(self.tiles) * self.lanes

    @property
    def block(self) -> tuple[int, int, int]:
        x, *rest = self.tiles or (1,)
        return x * self.lanes, math.prod(rest), 1


@dataclass(frozen=True)
class Tiling:
    workgroup: Shape
    grids: dict[Operation, Shape]  # each herd takes the first tiles along each axis of its grid


def plan_tiles(launch: Operation) -> Tiling:
    herds = mlir.find(launch, {air.HERD})
    if not herds:
        only_copies = mlir.find(launch, air.COPIES) and not mlir.find(launch, {"gpu.thread_id"})
        return Tiling(Shape((_COPYING_THREADS if only_copies else 1,)), {})
    has_wavefronts = any(mlir.find(herd, {"gpu.lane_id"}) for herd in herds)
    lanes, linked = air.WAVEFRONT_LANES if has_wavefronts else 1, _linked_herds(launch, herds)
    common = Shape(tuple(map(max, zip_longest(*map(sizes_of, linked), fillvalue=1))), lanes)

    def grid(herd: Operation) -> Shape:
        if herd in linked:
            return common
        # Lanes that nothing tells apart would all do the same, so one stands for them.
        return Shape(sizes_of(herd), lanes if mlir.find(herd, air.WAVEFRONT_OPS) else 1)

    grids = {herd: grid(herd) for herd in herds}
    for herd, shape in grids.items():
        _check_size(herd, shape)
    return Tiling(max(grids.values(), key=lambda shape: shape.threads), grids)


def sizes_of(herd: Operation) -> tuple[int, ...]:
    sizes = [constant_of(size) for size in herd.operands]
    if not all(size and size > 0 for size in sizes):
        raise refusal(herd, "the sizes of a herd must be positive constants")
    return tuple(filter(None, sizes))


def _linked_herds(launch: Operation, herds: list[Operation]) -> set[Operation]:
    """Those that take something of each thread's own from the code around them, or leave it."""

    def herd_of(op: Operation) -> Operation | None:
        return next((outer for outer in ancestors(op) if outer.name == air.HERD), None)

    linked: set[Operation | None] = set()
    for op in mlir.find(launch, {"memref.alloc", "memref.alloca"}):
        if memory.space_of(op.result.type) == memory.PRIVATE:
            users = {herd_of(use[0]) for use in memory.uses(op.result) if memory.access(*use)}
            linked |= users if len(users) > 1 else set()
    for value in Uniformity(launch).varying:
        owner = value.owner.owner if isinstance(value.owner, mlir.Block) else value.owner
        if herd_of(owner.operation) is None:
            linked |= {herd_of(use.owner.operation) for use in value.uses}
    return {herd for herd in herds if herd in linked}


def _check_size(herd: Operation, grid: Shape) -> None:
    if grid.threads <= MAX_THREADS:
        return
    cause = f"this herd needs {grid.threads} threads"
    if math.prod(grid.tiles) > math.prod(sizes_of(herd)):
        cause += f" (those that share private memory span {' x '.join(map(str, grid.tiles))} tiles)"
    if grid.lanes > 1:
        cause += f" (its launch reads gpu.lane_id, so each tile has {grid.lanes})"
    raise refusal(herd, f"{cause}, and a workgroup has at most {MAX_THREADS}")
