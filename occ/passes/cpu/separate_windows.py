"""Pools whole rows together first, and then along the row that is left.

This is for windows that slide along memory, each of whose taps costs a shuffle and a test of the
padding. The first step has neither, and the second has only one line of taps.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.index import loop_vars
from occ.ir.patterns import estimate, extents, padding_of, varying
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Load, Scalar, Tensor, apply
from occ.passes.graph._rewrites import drop_unread, inlined
from occ.schedule import tuning


def _separated(node: Node, paddings: Mapping[Tensor, Compute]) -> Sequence[Node]:
    if not (isinstance(node, Compute) and isinstance(load := node.body, Load) and node.combiner):
        return [node]
    taps = varying(node.reduction_axes)
    if len(taps) < 2 or not node.axes or node.schedule or load.children:
        return [node]
    (*outer, column), (*lines, tap), (*above, along) = node.axes, taps, load.indices
    line_count = index.product(extents(lines))
    loops = {*varying(node.axes), *taps}
    if (
        index.leaves(along) & loops != {column, tap}
        or any(index.leaves(x) & {column, tap} for x in above)
        or not isinstance(line_count, int)
        or not 0 < line_count <= tuning.MAX_SEPARATED_LINES
        or estimate(node.result.shape[-1]) < tuning.MIN_SEPARATED_ROW
    ):
        return [node]

    shape = (*node.result.shape[:-1], load.tensor.shape[-1])
    *_, place = loop_vars(shape)
    reads: Iterator[Scalar] = (
        load.tensor[(*(substitute(load, lines, line).indices[:-1]), place)]
        for line in np.ndindex(*(estimate(x.extent) for x in lines))
    )
    merged = Tensor(load.dtype, shape)
    first = Compute(merged, reduce(partial(apply, node.combiner), reads), sources=node.sources)
    body = substitute(merged[(*outer, along)], [tap], loop_vars([tap.extent], len(shape)))
    return [inlined(first, paddings), replace(node, body=body, reduction=(tap.extent,))]


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        paddings = {
            node.result: node
            for node in graph.nodes
            if isinstance(node, Compute) and not node.reduction and padding_of(node.body)
        }
        graph.nodes = [new for node in graph.nodes for new in _separated(node, paddings)]
        drop_unread(graph)
