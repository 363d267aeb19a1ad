"""Groups the nodes that an accelerator can run into as few subgraphs as their dependences allow."""

from collections.abc import Container, Sequence

from occ.ir.graph import Compute, Constant, Node
from occ.ir.patterns import factors_of
from occ.ir.scalar import Tensor


def near_products(eligible: Sequence[Compute]) -> set[Tensor]:
    """The results of those nodes that others of them link to a product. The rest are too light."""
    own = {node.result for node in eligible}
    links: dict[Tensor, list[Tensor]] = {result: [] for result in own}
    for node in eligible:
        for operand in own.intersection(node.reads()):
            links[operand].append(node.result)
            links[node.result].append(operand)
    pending = [node.result for node in eligible if factors_of(node.body, node.combiner)]
    found = set(pending)
    while pending:
        pending += (fresh := set(links[pending.pop()]) - found)
        found |= fresh
    return found


def in_turns(nodes: Sequence[Node], offloaded: Container[Tensor]) -> list[list[Node]]:
    """The host's first turn, then a subgraph, and so on. Each node runs as early as it can."""
    turns: list[list[Node]] = [[]]
    ready: dict[Tensor, int] = {}
    earliest = 0  # for the host, whose nodes may rely on any check or size before them
    for node in nodes:
        is_offloaded = any(result in offloaded for result in node.results)
        turn = max([0 if is_offloaded else earliest, *(ready.get(x, 0) for x in node.reads())])
        turn += (turn + is_offloaded) % 2
        turns += ([] for _ in range(len(turns), turn + 1))
        turns[turn].append(node)
        ready |= dict.fromkeys(node.results, turn)
        earliest = earliest if isinstance(node, Compute | Constant) else turn
    return turns
