"""Makes one kernel of a reduction and the map after it: Conv + BatchNorm + ReLU, say."""

from occ.ir.graph import Compute, Graph, Kernel, Node, merged_sources
from occ.ir.patterns import can_be_tail, sums_blocks
from occ.ir.program import Program
from occ.ir.scalar import Tensor


def _kernel(stages: tuple[Compute, ...]) -> Kernel:
    return Kernel("kernel", stages, sources=merged_sources(*stages))


def _fuse(graph: Graph) -> None:
    users = graph.users()
    nodes: list[Node | None] = list(graph.nodes)
    reductions: dict[Tensor, tuple[int, tuple[Compute, ...]]] = {}
    for number, node in enumerate(graph.nodes):
        if not isinstance(node, Compute):
            continue
        stages: tuple[Compute, ...] = (node,)
        for place, earlier in (reductions[t] for t in node.reads() if t in reductions):
            if sums_blocks(earlier[-1], node):
                stages = (*earlier, node)
                nodes[place], nodes[number] = None, _kernel(stages)
                del reductions[earlier[-1].result]
                break
        if node.reduction and len(users.get(node.result, ())) == 1:
            reductions[node.result] = number, stages
        candidates = [reductions[t] for t in node.reads() if t in reductions]
        # Of several, the latest: the others are then not kept waiting for it.
        for place, earlier in sorted(candidates, key=lambda candidate: -candidate[0]):
            if can_be_tail(earlier[-1], node):
                nodes[place], nodes[number] = None, _kernel((*earlier, node))
                break
    graph.nodes = [node for node in nodes if node]


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _fuse(graph)
