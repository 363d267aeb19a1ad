"""Folds transposes, reshapes, slices and broadcasts into the subscripts of their users."""

from collections.abc import Callable

from occ.ir.graph import Compute, Graph
from occ.ir.patterns import cost
from occ.ir.program import Program
from occ.ir.scalar import Load, Tensor
from occ.passes.graph._rewrites import MAX_PAYLOAD, drop_unread, inlined, payload_size
from occ.schedule import tuning


def is_view(node: Compute) -> bool:
    """Whether the node only renames elements, or makes them from their positions for little."""
    if node.reduction or payload_size(node) > tuning.MAX_VIEW_SIZE:
        return False
    if isinstance(node.body, Load):
        return len(node.loads) == 1
    return not node.loads and cost(node.body) <= tuning.MAX_GENERATED_COST


def fold_views(graph: Graph, is_wanted: Callable[[Compute], bool] = lambda _: True) -> None:
    views: dict[Tensor, Compute] = {}
    for number, node in enumerate(graph.nodes):
        folded = inlined(node, views)
        if folded is not node and payload_size(folded) <= max(MAX_PAYLOAD, payload_size(node)):
            graph.nodes[number] = node = folded
        if isinstance(node, Compute) and is_view(node) and is_wanted(node):
            views[node.result] = node
    drop_unread(graph)


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        fold_views(graph)
