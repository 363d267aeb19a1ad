"""Common subexpression elimination: a value that is already at hand is not computed again."""

from collections import ChainMap
from collections.abc import Hashable

from occ.ir.graph import Check, Compute, Constant, Graph, Node
from occ.ir.program import Program
from occ.ir.scalar import Tensor

_MAX_COMPARED_BYTES = 1 << 12


def _key(node: Node) -> Hashable | None:
    if isinstance(node, Compute):
        return node.result.shape, node.body, node.reduction, node.combiner
    if isinstance(node, Constant):
        weight = node.weight
        is_small = weight.nbytes <= _MAX_COMPARED_BYTES
        return (weight.dtype, weight.shape, weight.load().tobytes()) if is_small else weight
    return node.condition if isinstance(node, Check) else None


def _merge(graph: Graph, seen: ChainMap[Hashable, Node], renamed: dict[Tensor, Tensor]) -> None:
    kept = []
    for node in graph.nodes:
        node = node.renamed(renamed)
        for nested in node.graphs:
            _merge(nested, seen.new_child(), renamed)
        key = _key(node)
        if key is None or (first := seen.setdefault(key, node)) is node:
            kept.append(node)
        else:
            renamed.update(zip(node.results, first.results))
    graph.nodes, graph.outputs = kept, [renamed.get(tensor, tensor) for tensor in graph.outputs]


def run(program: Program) -> None:
    _merge(program.graph, ChainMap(), {})
