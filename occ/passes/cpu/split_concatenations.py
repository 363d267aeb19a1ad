"""Writes each part of a long concatenation into its slice of the result.

One kernel for all would follow too many streams at once, and take LLVM more than linear time.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from occ.ir import index
from occ.ir.graph import Compute, Constant, Node, Update
from occ.ir.index import Dim, Shape, Var, loop_vars
from occ.ir.patterns import BLANK, invariants, varying
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import Tensor, as_index, const
from occ.ir.semantics import BOOL, I64
from occ.ir.weights import Weight
from occ.schedule import tuning
from occ.schedule.pieces import Piece, parts_of


def _steps(shape: Shape, first: int) -> tuple[Shape, Shape]:
    """Loops over a shape, of which those from `first` on are one; and the subscripts they give."""
    extents = (*shape[:first], index.product(shape[first:]))
    *outer, inner = loop_vars(extents)
    return extents, (*outer, *index.unflatten(inner, shape[first:]))


def _written(node: Compute, axis: Var, piece: Piece, base: Tensor, result: Tensor) -> list[Node]:
    k, nodes = axis.position, list[Node]()
    start: Dim = piece.start
    if isinstance(start, int):
        # As an operand, so that parts of one shape share their code.
        place = Tensor(I64, ())
        nodes.append(Constant(place, Weight.of("start", np.array(start, I64))))
        start = as_index(place[()])
    shape = (*base.shape[:k], piece.end - piece.start, *base.shape[k + 1 :])
    for first in range(k, len(shape)):
        extents, at = _steps(shape, first)
        value = substitute(piece.value, node.axes, (*at[:k], piece.start + at[k], *at[k + 1 :]))
        run = loop_vars(extents)[-1]
        if all(index.coefficient(load.offset, run) is not None for load in value.loads):
            break
    target = result[(*at[:k], start + at[k], *at[k + 1 :])]
    always = const(True, BOOL)
    return [*nodes, Update(result, base, extents, always, target, value, sources=node.sources)]


def _split(node: Node) -> Sequence[Node]:
    if not isinstance(node, Compute) or node.reduction or node.schedule or node.role:
        return [node]
    for axis in varying(node.axes):
        if len(pieces := parts_of(node.body, axis)) > tuning.MAX_PARTS:
            values = [*(replace(node.result) for _ in pieces), node.result]
            blank = replace(node, result=values[0], body=const(0, node.result.dtype), role=BLANK)
            steps = zip(pieces, values, values[1:])
            return [blank, *(new for step in steps for new in _written(node, axis, *step))]
    return [node]


def run(program: Program) -> None:
    once = invariants(program.graph)
    for graph in program.graph.scopes():
        graph.nodes = [
            new
            for node in graph.nodes
            for new in (_split(node) if once.isdisjoint(node.results) else [node])
        ]
