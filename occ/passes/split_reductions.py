"""Splits a long reduction with few results into partial ones, so that threads can share it.

The parts depend on the shapes alone, so the result does not depend on the number of threads.
"""

from dataclasses import replace

from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.index import Dim, loop_vars
from occ.ir.patterns import contraction_of, estimate, extents, memory_order, varying
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Tensor

_MIN_STEPS = 1 << 15
_MIN_PART = 256
_ENOUGH_RESULTS = 4
_PART_SIZES = range(4096, _MIN_PART - 1, -1)


def _split(node: Node) -> list[Node]:
    if not isinstance(node, Compute) or not node.reduction or contraction_of(node):
        return [node]
    if estimate(node.result.size) >= _ENOUGH_RESULTS:
        return [node]
    loops = memory_order(varying(node.reduction_axes), node.body)
    sizes = extents(loops)
    if estimate(index.product(sizes)) < _MIN_STEPS:
        return [node]
    cut = max(i for i in range(len(sizes)) if estimate(index.product(sizes[i:])) >= _MIN_PART)
    whole: Dim = sizes[cut]
    part = next((n for n in _PART_SIZES if isinstance(whole, int) and whole % n == 0), whole)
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


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        graph.nodes = [new for node in graph.nodes for new in _split(node)]
