"""Stores each weight in the order in which neighbouring threads read it.

A column's terms lie together where a product may have few rows, or its weights are narrow. Anywhere
else a term's columns do, as FMAs want them in workgroup memory. `fold-constants` makes the copies.
"""

from collections.abc import Container

from occ.ir import index
from occ.ir.graph import Compute, Node
from occ.ir.patterns import (
    contraction_of,
    factors_of,
    invariants,
    is_empty,
    is_reshape,
    memory_order,
    varying,
)
from occ.ir.program import Program
from occ.ir.scalar import Load, Scalar, Tensor
from occ.passes.graph._panels import Copies, Panels, has_columns, share_copies
from occ.passes.graph._rewrites import reading, with_reduction, with_split_reduction
from occ.schedule.gpu.products import FEW_ROWS


def _parts(node: Compute, weights: Container[Tensor]) -> tuple[Scalar, Scalar] | None:
    """The computed factor and the constant one."""
    found = {
        all(x.tensor in weights for x in f.loads): f for f in factors_of(node.body, node.combiner)
    }
    return (found[False], found[True]) if len(found) == 2 else None


def _ordered(node: Node, weights: Container[Tensor], copies: Copies) -> list[Node]:
    if not isinstance(node, Compute) or is_empty(node) or not _parts(node, weights):
        return [node]
    node = with_split_reduction(node)
    if not (parts := _parts(node, weights)) or not varying(node.axes):
        return [node]
    node = with_reduction(node, memory_order(varying(node.reduction_axes), parts[0]))
    *outer, column = varying(node.axes)
    loops, found = varying(node.reduction_axes), contraction_of(node)
    constant = (_parts(node, weights) or parts)[1]
    is_fixed = all(isinstance(x, index.Var) and isinstance(x.extent, int) for x in constant.leaves)
    if not is_fixed or column not in constant.leaves or not loops:
        return [node]
    is_by_column = found and (
        index.bounds(found.height)[0] <= FEW_ROWS or constant not in constant.loads
    )
    layout = Panels(column, 1 if is_by_column else index.bounds(column.extent)[1], outer, loops)
    moved: dict[Load, tuple[Compute, Load]] = {}
    for load in (x for x in constant.loads if has_columns(x, column)):
        copy, element = layout.copy(load, node)
        if not is_reshape(copy) and index.is_nonnegative(2 * load.tensor.size - copy.result.size):
            moved[load] = copy, element
    copies.update(moved)
    return [*(copy for copy, _ in moved.values()), reading(node, {x: moved[x][1] for x in moved})]


def run(program: Program) -> None:
    weights, copies = invariants(program.graph), Copies()
    for graph in program.graph.scopes():
        graph.nodes = [new for node in graph.nodes for new in _ordered(node, weights, copies)]
    share_copies(program.graph, copies)
