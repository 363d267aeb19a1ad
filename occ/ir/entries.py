"""Several entries as one graph, which branches on its last input.

So the passes need not know of entries, and a weight that two of them read is packed once. Each
entry's graph returns all the outputs of the signature, with an empty tensor for another's.
"""

from collections.abc import Sequence

from occ.abi.signature import Signature
from occ.errors import OccError
from occ.ir import index
from occ.ir.graph import Graph, If, Node
from occ.ir.scalar import Tensor, equal


def _is_dispatch(node: Node, selector: Tensor) -> bool:
    return isinstance(node, If) and any(load.tensor is selector for load in node.condition.loads)


def entry_graphs(graph: Graph, signature: Signature) -> list[Graph]:
    sides, rest = [], graph
    for _ in signature.entries[1:]:
        branch = next((x for x in rest.nodes if _is_dispatch(x, graph.inputs[-1])), None)
        if not isinstance(branch, If) or list(branch.outputs) != rest.outputs:
            raise OccError("a model with entries must return what its branch on 'entry' gives")
        sides.append(branch.then)
        rest = branch.otherwise
    return [*sides, rest]


def dispatch(graph: Graph, sides: Sequence[Graph], has_results: bool = True) -> None:
    """Ends the graph with a branch to each of the sides, in place of any that it has."""
    selector, rest = graph.inputs[-1], sides[-1]
    if rest is graph:
        return
    for number, side in reversed(list(enumerate(sides[:-1]))):
        outputs, sizes = [], []
        for position, (a, b) in enumerate(zip(side.outputs, rest.outputs) if has_results else ()):
            own = [index.symbol(f"entry{number}_{position}_{axis}") for axis in range(a.rank)]
            is_fixed = [x == y and isinstance(x, int) for x, y in zip(a.shape, b.shape)]
            sizes += [size for size, fixed in zip(own, is_fixed) if not fixed]
            shape = (x if fixed else size for x, size, fixed in zip(a.shape, own, is_fixed))
            outputs.append(Tensor(a.dtype, tuple(shape)))
        branch = If(tuple(outputs), tuple(sizes), equal(selector[()], number), side, rest)
        rest = Graph([], [branch], outputs)
    graph.nodes = [*(x for x in graph.nodes if not _is_dispatch(x, selector)), *rest.nodes]
    graph.outputs = rest.outputs
