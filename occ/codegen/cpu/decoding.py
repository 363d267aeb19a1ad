"""Decodes a panel of narrow weights into a task's scratch memory, for many tiles to read."""

from dataclasses import replace

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.cpu.dot import interleaved
from occ.codegen.cpu.tiling import Tiling
from occ.ir import index
from occ.ir.index import Dim
from occ.ir.patterns import Contraction, extents
from occ.ir.rewrite import Rewriter, replacing
from occ.ir.scalar import Scalar, Tensor
from occ.schedule.contraction import decoded_part
from occ.schedule.nest import Nest


def scratch_for(nest: Nest, found: Contraction, tiling: Tiling) -> Tensor:
    """Room for the decoded panel, or for one slice of it."""
    assert nest.reduction
    first, *others = extents(nest.reduction.axes)
    size = index.product([tiling.slice or first, *others, tiling.tile[1]])
    return Tensor(decoded_part(found, tiling.dot).dtype, (size,))


def decode_panel(
    code: Code, nest: Nest, found: Contraction, tiling: Tiling, panel: Dim, scratch: Tensor
) -> tuple[Nest, Contraction]:
    """Gives the contraction that reads the scratch memory instead."""
    assert nest.reduction
    width, source = tiling.tile[1], decoded_part(found, tiling.dot)
    loops: list[Dim] = list(nest.reduction.axes)
    member, group = (loops.pop(), tiling.dot.group) if tiling.dot else (0, 1)
    row = index.flatten(loops, extents(loops))
    copy = scratch[(row * width + found.column % width) * group + member]
    lanes = Lanes(code.lanes(nest.reduction.term.dtype))
    wide, rolled = Lanes(lanes.count * group), len(loops) - tiling.unrolled_loops

    def store(at: Rewriter, start: int) -> None:
        element: Scalar = Rewriter([(found.column, panel * width + start + lanes.lane)])(at(source))
        place = scratch[(at.dim(row) * width + start) * group + wide.lane]
        payload.store(code, place, interleaved(code, element, member, lanes, group), wide)

    with code.loops(extents(loops[:rolled])) as position:
        for step in index.points(extents(loops[rolled:])):
            for start in range(0, width, lanes.count):
                store(Rewriter(zip(loops, (*position, *step))), start)
    right = replacing(found.right, source, copy)
    term = replacing(nest.reduction.term, found.right, right)
    return replace(nest, reduction=replace(nest.reduction, term=term)), replace(found, right=right)
