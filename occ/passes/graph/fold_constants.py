"""Computes at compile time what depends only on weights.

A large result is computed only when its bytes are asked for, so that no more than one packed
weight need be in memory at once.
"""

from collections.abc import Mapping
from typing import cast

from occ.ir.evaluate import can_evaluate, evaluate
from occ.ir.graph import Compute, Constant, Graph
from occ.ir.index import Expr, is_within, product
from occ.ir.program import Program
from occ.ir.ranges import Range, value_range
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor, const
from occ.ir.weights import Weight
from occ.passes.graph._rewrites import drop_unread

_SMALL_BYTES = 1 << 14
_MAX_DEFERRED_DEPTH = 4  # a deferred result is computed again by each of its users

# A result larger than both of these is left to run time, where it takes no room in the library.
MAX_FOLDED_BYTES = 1 << 24
MAX_GROWTH = 4
_MAX_BYTE_GROWTH = 8  # codes that have been unpacked, which `pack-bits` packs again


def _folded(node: Compute, weights: Mapping[Tensor, Weight], depth: int) -> Weight:
    operands = {tensor: weights[tensor] for tensor in node.reads()}
    largest = max(operands.values(), key=lambda weight: weight.nbytes, default=None)

    def limits() -> Range:
        low, high = value_range(node.body, lambda load: operands[load.tensor].range)
        return min(low, 0), max(high, 0)

    weight = Weight(
        largest.name if largest else "constant",
        node.result.dtype,
        cast(tuple[int, ...], node.result.shape),
        lambda: evaluate(node, {tensor: operand.load() for tensor, operand in operands.items()}),
        None if node.reduction else limits,
    )
    is_deferred = weight.nbytes > _SMALL_BYTES and depth % _MAX_DEFERRED_DEPTH
    return weight if is_deferred else Weight.of(weight.name, weight.load())


def _fold(graph: Graph, weights: dict[Tensor, Weight], depths: dict[Tensor, int]) -> None:
    def known(load: Load) -> Scalar:
        """A single element, or an element of a small tensor whose elements are all alike."""
        weight = weights.get(load.tensor)
        if weight is None or not 0 < weight.nbytes <= _SMALL_BYTES:
            return load
        elements = weight.load().reshape(-1)
        if not isinstance(load.offset, Expr) and is_within(load.offset, elements.size):
            return const(elements[load.offset], load.dtype)
        is_uniform = elements.tobytes() == elements[:1].tobytes() * elements.size
        return const(elements[0], load.dtype) if is_uniform and not load.children else load

    for number, node in enumerate(graph.nodes):
        if (
            isinstance(node, Compute)
            and can_evaluate(node)
            and all(t in weights for t in node.reads())
        ):
            growth = _MAX_BYTE_GROWTH if node.result.dtype.itemsize == 1 else MAX_GROWTH
            limit = max(MAX_FOLDED_BYTES, growth * sum(weights[t].nbytes for t in node.reads()))
            if (
                cast(int, node.result.size * product(node.reduction)) * node.result.dtype.itemsize
                <= limit
            ):
                depth = depths[node.result] = 1 + max(
                    (depths.get(t, 0) for t in node.reads()), default=0
                )
                node = Constant(node.result, _folded(node, weights, depth), sources=node.sources)
        if isinstance(node, Constant):
            weights[node.result] = node.weight
        elif any(load.tensor in weights for load in node.loads) and not getattr(
            node, "reduction", ()
        ):
            node = node.rewritten(Rewriter(on_load=known))
        graph.nodes[number] = node
        for nested in node.graphs:
            _fold(nested, weights, depths)
    drop_unread(graph)


def run(program: Program) -> None:
    _fold(program.graph, {}, {})
