"""Plans where each tensor lives, from its lifetime.

Tensors of known size share one arena. The others share slots, which the runtime grows to the
largest size yet seen, so that neither kind allocates in a warmed-up run. What depends only on
weights lies apart, where all contexts share it.
"""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field

from occ.abi.signature import Signature
from occ.codegen.common.edges import LaterReads, Storage, computed_tensors, own_outputs, place_edges
from occ.ir.graph import Compute, Constant, Graph, If, Kernel, Loop, Node, Producer, Update
from occ.ir.index import Expr
from occ.ir.patterns import can_be_tail, estimate, invariants, is_reshape
from occ.ir.scalar import Tensor
from occ.ir.weights import Weight, aligned


@dataclass
class Layout:
    places: dict[Tensor, Storage] = field(default_factory=dict)
    weights: list[Weight] = field(default_factory=list)
    prologue: int = 0  # so many of the first nodes give the same results in every run
    derived_bytes: int = 0  # of those results, which all contexts share
    arena_bytes: int = 0
    slots: int = 0


def plan_memory(graph: Graph, signature: Signature) -> Layout:
    """Adds a copy for each returned tensor that cannot be computed where it is returned."""
    planner = _Planner()
    places = planner.layout.places = place_edges(graph, signature)
    for node in graph.walk():
        if isinstance(node, Loop):
            own_outputs(node.body, unchanged=node.outputs)
    prologue = _hoist_invariants(graph, places)
    read_later = {tensor for node in graph.nodes[len(prologue) :] for tensor in node.reads()}
    planner.lasting = read_later.intersection(node.results[0] for node in prologue)
    for node in reversed(prologue):
        if is_reshape(node) and node.results[0] in planner.lasting:
            planner.lasting.update(node.reads())
    planner.layout.prologue = len(prologue)
    planner.plan(graph)
    return planner.layout


def _hoist_invariants(graph: Graph, placed: Iterable[Tensor]) -> list[Node]:
    """Moves to the front, and returns, the nodes that need to run only once."""
    once = invariants(graph).difference(placed)
    first: list[Node] = []
    rest: list[Node] = []
    for node in graph.nodes:
        if isinstance(node, Producer | Kernel) and once.issuperset((*node.reads(), *node.results)):
            first.append(node)
        else:
            once.difference_update(node.results)
            rest.append(node)
    graph.nodes = first + rest
    return first


def _share_results(node: If, side: Graph, places: dict[Tensor, Storage]) -> None:
    """A side of a branch computes its results where the branch's lie, which saves a copy."""
    computed, read = computed_tensors(side), [places.get(tensor) for tensor in node.reads()]
    for own, result in zip(side.outputs, node.outputs):
        is_in_use = places[result].kind == "slot" and places[result] in read
        if own in computed and own.shape == result.shape and not is_in_use:
            places.setdefault(own, places[result])


class _Planner:
    def __init__(self) -> None:
        self.layout = Layout()
        self.lasting: set[Tensor] = set()  # kept from one run to the next
        self._gaps: list[tuple[int, int]] = []  # free ranges of the arena, in order
        self._free_slots: list[int] = []
        self._weights: dict[Weight, Storage] = {}

    def plan(self, graph: Graph, carried: tuple[Tensor, ...] = ()) -> None:
        """Places the graph's tensors, and frees them all by its end."""
        places, returned = self.layout.places, set(graph.outputs)
        last_use = {tensor: node for node in graph.nodes for tensor in node.reads()}
        own: dict[Tensor, None] = {}
        later = LaterReads(graph)
        for old, new in zip(carried, graph.outputs):
            place = places[old]
            if place.holders == 1:
                chain = later.changes_in_place(old, new, can_grow=place.kind == "slot")
                places.update(dict.fromkeys(chain, place))
        for node in graph.nodes:
            reads = node.reads()
            dying = [t for t in reads if last_use[t] is node and t not in returned]
            for result in node.results:
                if result not in places:
                    # A loop's next value may overwrite the present one, which it would replace.
                    replaced = [c for c, new in zip(carried, graph.outputs) if new is result]
                    spare = [t for t in dying if t in own or t in replaced]
                    places[result] = self._place(node, result, spare, result in returned)
                places[result].holders += 1
                own[result] = None
            for nested in node.graphs:
                if isinstance(node, If):
                    _share_results(node, nested, places)
                self.plan(nested, node.outputs if isinstance(node, Loop) else ())
            unused = [t for t in node.results if t not in last_use and t not in returned]
            for tensor in (*dying, *unused):
                if tensor in own:
                    self._release(places[tensor])
                    del own[tensor]
        for tensor in own:
            self._release(places[tensor])

    def _place(self, node: Node, result: Tensor, spare: list[Tensor], is_returned: bool) -> Storage:
        places = self.layout.places
        if isinstance(node, Constant):
            if node.weight not in self._weights:
                self._weights[node.weight] = Storage("weight", len(self.layout.weights))
                self.layout.weights.append(node.weight)
            return self._weights[node.weight]
        if is_reshape(node) and not is_returned:
            return places[node.reads()[0]]
        if result in self.lasting:
            start = self.layout.derived_bytes
            self.layout.derived_bytes += aligned(estimate(result.size) * result.dtype.itemsize)
            return Storage("derived", start)
        for tensor in spare:
            place = places[tensor]
            if (
                place.kind in ("arena", "slot")
                and place.holders == 1
                and _may_overwrite(node, tensor)
            ):
                return place
        if isinstance(result.size, Expr):
            if not self._free_slots:
                self._free_slots.append(self.layout.slots)
                self.layout.slots += 1
            return Storage("slot", self._free_slots.pop())
        nbytes = aligned(result.size * result.dtype.itemsize)
        return Storage("arena", self._allocate(nbytes), nbytes)

    def _allocate(self, nbytes: int) -> int:
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= nbytes]
        if fitting:
            gap = min(fitting, key=lambda gap: gap[1] - gap[0])
        elif self._gaps and self._gaps[-1][1] == self.layout.arena_bytes:
            gap = self._gaps[-1]
        else:
            self.layout.arena_bytes += nbytes
            return self.layout.arena_bytes - nbytes
        position, (start, end) = self._gaps.index(gap), gap
        self._gaps[position : position + 1] = [(start + nbytes, end)] * (start + nbytes < end)
        self.layout.arena_bytes = max(self.layout.arena_bytes, start + nbytes)
        return start

    def _release(self, place: Storage) -> None:
        place.holders -= 1
        if place.holders == 0 and place.kind == "slot":
            self._free_slots.append(place.number)
        if place.holders == 0 and place.nbytes:
            start, end = place.number, place.number + place.nbytes
            first = last = bisect.bisect(self._gaps, (start, end))
            if first and self._gaps[first - 1][1] == start:
                first -= 1
                start = self._gaps[first][0]
            if last < len(self._gaps) and self._gaps[last][0] == end:
                end = self._gaps[last][1]
                last += 1
            self._gaps[first:last] = [(start, end)]


def _may_overwrite(node: Node, tensor: Tensor) -> bool:
    """Whether the node reads no element of `tensor` after it would have stored over it."""
    if isinstance(node, Update):
        return tensor is node.base and all(load.tensor is not tensor for load in node.loads)
    if not isinstance(node, Compute | Kernel):
        return False
    *earlier, last = node.stages if isinstance(node, Kernel) else (node,)
    element = last.result[last.axes]
    return (
        not last.reduction
        and (tensor.dtype, tensor.size) == (element.dtype, last.result.size)
        and (not earlier or (len(earlier) == 1 and _keeps_totals_in_registers(earlier[0], last)))
        and all(tensor not in stage.reads() for stage in earlier)
        and all(load.offset == element.offset for load in last.loads if load.tensor is tensor)
    )


def _keeps_totals_in_registers(stage: Compute, tail: Compute) -> bool:
    """The totals of a sliced contraction lie in the result's buffer between slices."""
    return bool(stage.reduction) and can_be_tail(stage, tail) and not stage.schedule.get("slice")
