"""Chooses the order in which each tensor's axes are stored.

A contraction stores the axes of its weights innermost, which makes convolutions channels-last.
Everything else follows its largest operand, so a layout spreads through the graph. A tensor
whose user merges two of its axes keeps them adjacent. Inputs and outputs keep their own order.
"""

from collections.abc import Container, Sequence
from itertools import permutations

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.index import Binary, Dim, Var
from occ.ir.patterns import estimate, factors_of, invariants, is_sliding, sampled_channel, varying
from occ.ir.program import Program
from occ.ir.scalar import Load, Scalar, Tensor
from occ.passes.graph._rewrites import drop_unread, inlined, transposed
from occ.schedule import tuning

Pairs = list[tuple[int, int]]


def _filter_of(node: Compute, weights: Container[Tensor]) -> Scalar | None:
    """The factor that plays the part of the weights, constant or not."""
    factors = factors_of(node.body, node.combiner)
    for factor, other in permutations(factors[::-1], 2):
        if all(load.tensor in weights for load in factor.loads) or (
            any(is_sliding(node, load) for load in other.loads)
            and not any(is_sliding(node, load) for load in factor.loads)
        ):
            return factor
    return None


def _order_in(load: Load, axes: Sequence[Var]) -> list[Var]:
    """The axes, sorted by where the operand stores them."""

    def place(axis: Var) -> tuple[int, int]:
        dim = max(i for i, x in enumerate(load.indices) if axis in index.leaves(x))
        return dim, _step(load.indices[dim], axis)

    return sorted(axes, key=place)


def _step(subscript: Dim, axis: Var) -> int:
    step = index.coefficient(subscript, axis)
    return 0 if step is None else -abs(estimate(step))


def _runs_along_rows(node: Compute, image: Scalar, filters: Scalar, is_returned: bool) -> bool:
    """Whether a convolution is better off with its lanes along the rows, as the image has them.

    A depthwise one loses nothing that way. Any other needs a copy of the image's patches, which
    has to be cheaper than transposing a result that is returned.
    """
    axes = varying(node.axes)
    if not axes or axes[-1] in filters.leaves or estimate(axes[-1].extent) < tuning.LONG_ROW:
        return False
    if any(index.coefficient(load.offset, axes[-1]) not in range(1, 9) for load in image.loads):
        return False
    channels = index.product([axis.extent for axis in axes if axis not in image.leaves])
    if channels == 1:
        return all(index.coefficient(load.offset, axes[-1]) in (1, 2) for load in image.loads)
    return is_returned and 4 * estimate(index.product(node.reduction)) <= estimate(channels)


def _returned(graph: Graph) -> set[Tensor]:
    """The outputs, and what they are elementwise functions of."""
    found = set(graph.outputs)
    for node in reversed(graph.nodes):
        if isinstance(node, Compute) and not node.reduction and node.result in found:
            found.update(load.tensor for load in node.loads if load.indices == node.axes)
    return found


def _natural_order(
    node: Compute, weights: Container[Tensor], totals: Container[Tensor], is_returned: bool
) -> list[Var]:
    axes = varying(node.axes)
    if (filters := _filter_of(node, weights)) is not None:
        image = next((x for x in node.body.args if x is not filters), filters)
        if _runs_along_rows(node, image, filters, is_returned):
            return axes
        return sorted(axes, key=lambda axis: axis in filters.leaves)
    for load in node.loads:
        if (channel := sampled_channel(node, load)) is not None:
            return sorted(axes, key=lambda axis: axis is channel)
    covering = [x for x in node.loads if x.leaves.issuperset(axes) and x.tensor not in weights]
    if not covering:
        return axes
    return _order_in(
        max(covering, key=lambda x: (estimate(x.tensor.size), x.tensor in totals)), axes
    )


def _merged_pairs(load: Load) -> Pairs:
    """The (outer, inner) axes that the load reads as one."""

    def divisions(x: Dim) -> set[index.Atom]:
        return {atom for atom in getattr(x, "atoms", ()) if isinstance(atom, Binary)}

    subscripts, shape = load.indices, load.tensor.shape
    divided = [axis for axis, x in enumerate(subscripts) if divisions(x)]
    return [
        (outer, inner)
        for outer, inner in permutations(divided, 2)
        if divisions(subscripts[inner])
        - divisions(subscripts[outer] * shape[inner] + subscripts[inner])
    ]


def _wanted_pairs(graph: Graph) -> dict[Tensor, Pairs]:
    wanted: dict[Tensor, Pairs] = {}
    for node in reversed(graph.nodes):
        for load in node.loads:
            pairs = _merged_pairs(load)
            if isinstance(node, Compute) and load.indices == node.axes:
                pairs = wanted.get(node.result, [])
            if pairs:
                wanted.setdefault(load.tensor, pairs)
    return wanted


def _with_pairs(order: list[int], pairs: Pairs) -> list[int]:
    """The order with each pair adjacent, as far as that leaves the vectorised axis innermost."""
    for outer, inner in pairs:
        if outer in order[:-1] and inner in order:
            order = [axis for axis in order if axis != outer]
            order.insert(order.index(inner), outer)
    return order


def _choose(graph: Graph, weights: Container[Tensor]) -> None:
    wanted, users, returned = _wanted_pairs(graph), graph.users(), _returned(graph)
    views: dict[Tensor, Compute] = {}
    totals: set[Tensor] = set()
    nodes: list[Node] = []
    for node in graph.nodes:
        nodes.append(node := inlined(node, views))
        if not isinstance(node, Compute):
            continue
        is_tail = any(t in totals and t.size == node.result.size for t in node.reads())
        is_final = all(not isinstance(user, Compute) for user in users.get(node.result, ()))
        if node.reduction or not is_final or (is_tail and not isinstance(node.body, Load)):
            axes = _natural_order(node, weights, totals, node.result in returned)
            order = _with_pairs([axis.position for axis in axes], wanted.get(node.result, []))
            if order != sorted(order):
                # Axes of one element stay where they are.
                moved = iter(order)
                full = [next(moved) if axis in order else axis for axis in range(node.result.rank)]
                nodes[-1:] = stored, view = transposed(node, full)
                node, views[view.result] = stored, view
        if node.reduction:
            totals.add(node.result)
    graph.nodes = nodes
    drop_unread(graph)


def run(program: Program) -> None:
    weights = invariants(program.graph)
    for graph in program.graph.scopes():
        _choose(graph, weights)
