"""Makes one kernel of a reduction and the map after it: Conv + BatchNorm + ReLU, say."""

from occ.ir.graph import Compute, Graph, Kernel, Node, merged_sources
from occ.ir.patterns import can_be_tail
from occ.ir.program import Program
from occ.ir.scalar import Tensor


def _fuse(graph: Graph) -> None:
    users = graph.users()
    nodes: list[Node | None] = list(graph.nodes)
    reductions: dict[Tensor, tuple[int, Compute]] = {}
    for number, node in enumerate(graph.nodes):
        if not isinstance(node, Compute):
            continue
        if node.reduction and len(users.get(node.result, ())) == 1:
            reductions[node.result] = number, node
        candidates = [reductions[t] for t in node.reads() if t in reductions]
        # Of several, the latest: the others are then not kept waiting for it.
        for place, reduction in sorted(candidates, key=lambda candidate: -candidate[0]):
            if can_be_tail(reduction, node):
                nodes[place] = None
                nodes[number] = Kernel(
                    "kernel", (reduction, node), sources=merged_sources(reduction, node)
                )
                break
    graph.nodes = [node for node in nodes if node]


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _fuse(graph)
