"""Places the tensors that outlive a run: inputs, outputs and state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from occ.abi.signature import Signature
from occ.ir.entries import dispatch, entry_graphs
from occ.ir.graph import Compute, Graph, If, Kernel, Node, Update, copy_of
from occ.ir.index import leaves
from occ.ir.patterns import is_reshape
from occ.ir.scalar import Tensor
from occ.ir.state import is_extension

Kind = Literal[
    "input", "output", "entry", "state", "next_state", "weight", "derived", "arena", "slot"
]


@dataclass(eq=False)
class Storage:
    kind: Kind
    number: int  # an offset if in the arena or derived, or else a position among its kind
    nbytes: int = 0
    holders: int = 0  # the live tensors that are kept here
    returned: Tensor | None = None  # of an output: the tensor whose shape the caller sees


Places = dict[Tensor, Storage]


def place_edges(graph: Graph, signature: Signature) -> Places:
    """Afterwards each entry's graph returns only what it changes, and its branch nothing."""
    state = [graph.inputs[k] for k in signature.state_inputs]
    places = {t: Storage("state", k) for k, t in enumerate(state)}
    sides = entry_graphs(graph, signature)
    for side, (inputs, outputs) in zip(sides, signature.entry_ranges().values(), strict=True):
        places.update({graph.inputs[k]: Storage("input", k - inputs.start) for k in inputs})
        pairs = zip(signature.written, signature.written_outputs)
        written = {graph.inputs[k]: side.outputs[at] for k, at in pairs if k in inputs}
        new = [side.outputs[k] for k in signature.state_outputs]
        changed = {k: new[k] for k, old in enumerate(state) if new[k] is not old}
        side.outputs = [*changed.values(), *(side.outputs[k] for k in outputs), *written.values()]
        own_outputs(side)
        results, later = iter(side.outputs), LaterReads(side)
        for number, result in zip(changed, results):
            if chain := later.changes_in_place(state[number], result):
                places.update(dict.fromkeys(chain, places[state[number]]))
            else:
                places[result] = Storage("next_state", number, returned=result)
        for number, result in zip(range(len(outputs)), results):
            places[result] = Storage("output", number, returned=result)
        _return_in_place(side, graph.inputs, places)
        for argument, result in zip(written, results):  # last, when nothing can fail any more
            side.nodes.append(copy := copy_of(result))
            places[copy.result] = places[argument]
    if signature.entries:
        places[graph.inputs[-1]] = Storage("entry", 0)
        dispatch(graph, sides, has_results=False)
    return places


class LaterReads:
    """Tells whether a tensor's memory is still needed after a node."""

    def __init__(self, graph: Graph) -> None:
        self._producers = {t: (k, x) for k, x in enumerate(graph.nodes) for t in x.results}
        self._last = dict.fromkeys(graph.outputs, len(graph.nodes))
        for number, node in reversed(list(enumerate(graph.nodes))):
            # A reshape shares its operand's memory.
            end = self._last.get(node.results[0], number) if is_reshape(node) else number
            for tensor in node.reads():
                self._last[tensor] = max(self._last.get(tensor, 0), end)

    def changes_in_place(self, old: Tensor, new: Tensor, can_grow: bool = False) -> list[Tensor]:
        """The values from `new` back to `old`, if they can all lie in the memory of `old`.

        If that `can_grow`, a branch may replace a value or keep it.
        """
        chain: list[Tensor] = []
        nodes: list[Node] = []
        while (tensor := chain[-1] if chain else new) is not old:
            number, node = self._producers.get(tensor, (0, Node()))
            if isinstance(node, Update) and all(x.tensor is not node.base for x in node.loads):
                source = node.base
            elif is_reshape(node) or (is_extension(node) and node.reads() == [old]):
                (source,) = node.reads()
            elif can_grow and isinstance(node, If) and node.otherwise == Graph(outputs=[old]):
                source = old
            else:
                return []
            if self._last[source] > number and not is_reshape(node):
                return []
            chain.append(source)
            nodes.append(node)
        if any(map(is_reshape, nodes)) and (new.shape != old.shape or is_extension(nodes[-1])):
            return []
        return [new, *chain] if any(isinstance(node, Update) for node in nodes) else []


def computed_tensors(graph: Graph) -> set[Tensor]:
    """The tensors that can be computed in any buffer of their size."""
    return {
        result
        for node in graph.nodes
        if isinstance(node, Compute | Kernel | Update) or (isinstance(node, If) and not node.sizes)
        for result in node.results
    }


def _return_in_place(graph: Graph, inputs: Sequence[Tensor], places: Places) -> None:
    """What is only reshaped or updated before it is returned is computed in the output's buffer."""
    computed, users = computed_tensors(graph), graph.users()
    given = frozenset().union(*(leaves(dim) for t in inputs for dim in t.shape))
    for node in reversed(graph.nodes):
        if not (place := places.get(node.results[0]) if node.results else None):
            continue
        if is_reshape(node):
            (source,) = node.reads()
            is_safe = node.results[0] is place.returned
            is_safe &= all(leaves(dim) <= given for dim in node.results[0].shape)
        elif isinstance(node, Update) and place.kind == "output" and place.returned:
            source = node.base
            is_safe = users[source] == [node] and all(x.tensor is not source for x in node.loads)
        else:
            continue
        if is_safe and source in computed and source not in places:
            places[source] = place


def own_outputs(graph: Graph, unchanged: tuple[Tensor, ...] = ()) -> None:
    computed = computed_tensors(graph)
    for number, tensor in enumerate(graph.outputs):
        if tensor not in computed and unchanged[number : number + 1] != (tensor,):
            graph.nodes.append(copy := copy_of(tensor))
            graph.outputs[number] = copy.result
        computed.discard(tensor)
