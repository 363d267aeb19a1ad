"""Splits a long reduction with few results into partial ones, so that threads can share it.

The parts depend on the shapes alone, so the result does not depend on the number of threads.
"""

from dataclasses import replace

from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.index import Dim, loop_vars
from occ.ir.patterns import (
    contraction_of,
    estimate,
    extents,
    has_branch,
    is_sliding,
    memory_order,
    varying,
)
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Tensor
from occ.passes.graph._rewrites import with_split_reduction
from occ.schedule import tuning


def _split(node: Node) -> list[Node]:
    if not isinstance(node, Compute) or not node.reduction or contraction_of(node):
        return [node]
    if estimate(node.result.size) >= tuning.ENOUGH_RESULTS:
        return [node]
    loops = memory_order(varying(node.reduction_axes), node.body)
    sizes = extents(loops)
    if estimate(index.product(sizes)) < tuning.MIN_SPLIT_STEPS:
        return [node]
    cut = max(i for i in range(len(sizes)) if estimate(index.product(sizes[i:])) >= tuning.MIN_PART)
    whole: Dim = sizes[cut]
    part = next((n for n in tuning.PART_SIZES if isinstance(whole, int) and whole % n == 0), whole)
    if cut + 1 < len(sizes):
        part = whole
    outer, inner = (*sizes[:cut], 1 if part == whole else whole // part), (part, *sizes[cut + 1 :])
    if index.product(outer) == 1:
        return [node]

    steps = list(loop_vars((*outer, *inner), node.result.rank))
    steps[cut : cut + 2] = [steps[cut] * part + steps[cut + 1]]
    partial = Tensor(node.result.dtype, (*node.result.shape, *outer))
    return [
        replace(node, result=partial, body=substitute(node.body, loops, steps), reduction=inner),
        replace(node, body=partial[loop_vars(partial.shape)], reduction=outer),
    ]


def _split_columns(node: Node) -> list[Node]:
    """Where the results are interleaved in memory, each lane sums a column of its own.

    A short run of the reduction inside them, such as a group's channels, is combined last.
    """
    if not isinstance(node, Compute) or not node.reduction or contraction_of(node):
        return [node]
    if not node.loads or has_branch(node.body) or any(is_sliding(node, x) for x in node.loads):
        return [node]
    split = with_split_reduction(node)
    offset = max(split.loads, key=lambda load: estimate(load.tensor.size)).offset
    loops = list(memory_order(varying(split.reduction_axes), split.body))
    run = loops.pop() if loops and index.coefficient(offset, loops[-1]) == 1 else 0
    (width,) = extents([run])
    column = next((a for a in varying(split.axes) if index.coefficient(offset, a) == width), None)
    depth = index.product(extents(loops))
    if column is None or not isinstance(width, int) or not 0 < width <= tuning.MAX_SPLIT_RUN:
        return [node]
    if (
        estimate(depth) < tuning.MIN_PART
        or estimate(depth * width * node.result.size) < tuning.MIN_SPLIT_STEPS
    ):
        return [node]
    if width == 1 and estimate(node.result.size) >= tuning.ENOUGH_COLUMNS:
        return [node]

    whole = loops[0].extent
    counts = (n for n in tuning.PART_COUNTS if whole % n == 0 and estimate(whole) >= 16 * n)
    parts = whole if loops[1:] else next(counts, 1)
    length = 1 if loops[1:] else whole // parts
    others = [axis for axis in varying(split.axes) if axis is not column]
    partial = Tensor(node.result.dtype, (*extents(others), parts, column.extent * width))
    *leading, part, lane = loop_vars(partial.shape)
    step, *steps = loop_vars(inner := (length, *extents(loops[1:])), partial.rank)
    new = [*leading, lane // width, lane % width, part * length + step, *steps]
    body = substitute(split.body, [*others, column, run, *loops], new)
    part, member = loop_vars((parts, width), node.result.rank)
    element = partial[(*others, part, column * width + member)]
    return [
        replace(node, result=partial, body=body, reduction=inner),
        replace(node, body=element, reduction=(parts, width)),
    ]


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        for split in (_split_columns, _split):
            graph.nodes = [new for node in graph.nodes for new in split(node)]
