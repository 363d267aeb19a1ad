"""Computes a map inside its users, where that saves a pass over memory and repeats no work."""

from collections import Counter
from collections.abc import Callable, Container

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.patterns import can_be_tail, cost, estimate, has_branch, invariants, is_map
from occ.ir.program import Program
from occ.ir.scalar import Tensor
from occ.passes.graph._rewrites import MAX_PAYLOAD, fused, is_unrolled, payload_size
from occ.schedule import tuning


def _after_reductions(graph: Graph, can_pass: Callable[[Tensor], bool]) -> dict[Tensor, int]:
    """The totals, and the maps that follow them through operands which `can_pass`.

    With each is the place of the last such reduction, whose tail it would join.
    """
    found: dict[Tensor, int] = {}
    for number, node in enumerate(graph.nodes):
        if isinstance(node, Compute):
            before = [found[t] for t in _large_operands(node) if t in found and can_pass(t)]
            if node.reduction or (before and not has_branch(node.body)):
                found[node.result] = number if node.reduction else max(before)
    return found


def _reads_once(user: Node | None, tensor: Tensor) -> bool:
    """Whether the user reads no more elements than the tensor has."""
    if not isinstance(user, Compute):
        return False
    steps = index.product([*user.result.shape, *user.reduction])
    reads = sum(load.tensor is tensor for load in user.loads)
    # The parts of a concatenation or the inside of a padding are smaller than the whole.
    return reads == 1 and (
        (is_map(user) and has_branch(user.body) and _is_copied(user, tensor))
        or estimate(steps) <= estimate(tensor.size)
    )


def _is_copied(user: Compute, tensor: Tensor) -> bool:
    (load,) = (load for load in user.loads if load.tensor is tensor)
    return all(
        index.coefficient(load.offset, axis) not in (None, 0) for axis in user.axes if axis != 0
    )


def _large_operands(node: Compute) -> list[Tensor]:
    return [tensor for tensor in node.reads() if tensor.size == node.result.size]


def _should_fuse(
    node: Compute, users: list[Node | None], following: dict[Tensor, int], tails: dict[Tensor, int]
) -> bool:
    """`following` may join a reduction's kernel, and `tails` are nearly free in its registers."""
    if node.role == "pack" or not all(_reads_once(user, node.result) for user in users):
        return False
    if is_unrolled(node):
        # Its choices are settled only by unrolling its own loops.
        return len(users) == 1 and isinstance(users[0], Compute) and can_be_tail(node, users[0])
    if len(users) > 1:
        is_cheap = cost(node.body) <= tuning.MAX_REPEATED_COST and len(_large_operands(node)) <= 1
        return is_cheap and node.result not in tails and not has_branch(node.body)
    (user,) = users
    assert isinstance(user, Compute)
    if node.result not in following:
        return not has_branch(node.body) or user.result not in following
    if user.reduction:
        return node.result not in tails
    is_aligned = all(x.indices == user.axes for x in user.loads if x.tensor is node.result)
    is_same_tail = is_aligned and following.get(user.result) == following[node.result]
    if node.result.dtype.itemsize < 4 and not is_same_tail:
        return False  # its reduction has to store something, and this is the least
    return user.result in following and user.result.size == node.result.size


def _fuse(graph: Graph, weights: Container[Tensor]) -> None:
    """Goes backwards, so that the branches of a diamond have met before its top is looked at."""
    nodes: list[Node | None] = list(graph.nodes)
    uses = Counter(tensor for node in graph.nodes for tensor in node.reads())
    following = _after_reductions(graph, lambda _: True)
    # A diamond of maps, such as x * sigmoid(x), is one tail. Any other second user needs a store.
    stored = {t for node in graph.nodes if not is_map(node) for t in node.reads() if uses[t] > 1}
    tails = _after_reductions(graph, lambda tensor: tensor not in stored)
    readers: dict[Tensor, set[int]] = {tensor: {-1} for tensor in graph.outputs}
    for number, node in reversed(list(enumerate(graph.nodes))):
        homes = [number]
        if isinstance(node, Compute) and not node.reduction and node.result in readers:
            places = sorted(readers[node.result])
            users = [nodes[place] if place >= 0 else None for place in places]
            # What is the same in every run is computed in the first alone.
            is_once = node.result in weights and cost(node.body) > 0
            repeats = any(t not in weights for user in users if user for t in user.results)
            if not (is_once and repeats) and _should_fuse(node, users, following, tails):
                merged = [fused(user, node) for user in users if user]
                if all(payload_size(user) <= MAX_PAYLOAD for user in merged):
                    nodes[number], homes = None, places
                    for place, user in zip(places, merged):
                        nodes[place] = user
        for tensor in node.reads():
            readers.setdefault(tensor, set()).update(homes)
    graph.nodes = [node for node in nodes if node]


def run(program: Program) -> None:
    weights = invariants(program.graph)
    for graph in program.graph.scopes():
        _fuse(graph, weights)
