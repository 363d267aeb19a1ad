"""Removes the nodes that no output and no run-time check depends on."""

from occ.ir import index
from occ.ir.graph import Check, Foreign, Graph
from occ.ir.outline import used_symbols
from occ.ir.program import Program


def _sweep(graph: Graph, live: set[object]) -> None:
    live.update(graph.outputs)
    live.update(*(index.leaves(dim) for tensor in graph.outputs for dim in tensor.shape))
    kept = []
    for node in reversed(graph.nodes):
        # Foreign code with no results is there for its assertions.
        is_check = isinstance(node, Check) or (isinstance(node, Foreign) and not node.results)
        if is_check or not live.isdisjoint((*node.results, *node.symbols)):
            for nested in node.graphs:
                _sweep(nested, live)
            live.update(node.reads(), used_symbols(node))
            kept.append(node)
    graph.nodes = kept[::-1]


def run(program: Program) -> None:
    _sweep(program.graph, set())
