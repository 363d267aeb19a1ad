"""Changes to a graph that several passes make."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from occ.ir import index
from occ.ir.evaluate import values_over
from occ.ir.graph import Compute, Constant, Graph, Kernel, Node, merged_sources, stages_of
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.patterns import divided_loop, extents, varying
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Load, Scalar, Tensor, walk
from occ.ir.weights import Weight

# Bounds the payloads that inlining builds, and with them the depth of every recursion over one.
MAX_PAYLOAD = 160


def payload_size(node: Node) -> int:
    parts = list(walk(*node.scalars))
    return len(parts) + sum(len(index.all_atoms(i)) for x in parts for i in x.indices)


def inlined(node: Node, producers: Mapping[Tensor, Compute]) -> Node:
    """The node with the maps in `producers` computed where it would have read their results."""
    used = [producers[load.tensor] for load in node.loads if load.tensor in producers]
    if not used:
        return node

    def inline(load: Load) -> Scalar:
        return producers[load.tensor].at(load.indices) if load.tensor in producers else load

    return node.rewritten(Rewriter(on_load=inline))


def crediting(node: Node, *others: Node) -> Node:
    """The node, traced to the source nodes of `others` as well."""
    return replace(node, sources=merged_sources(*others, node))


def fused(user: Node, producer: Compute) -> Node:
    """The user with the map computed inside it. The tail of an unrolled map is unrolled alike."""
    node = crediting(inlined(user, {producer.result: producer}), producer)
    if is_unrolled(producer) and isinstance(node, Compute):
        return replace(node, schedule=producer.schedule, role=producer.role)
    return node


def is_unrolled(node: Node) -> bool:
    return node.schedule.get("kind") == "unrolled"


def reindexed(
    node: Compute, shape: Sequence[Dim], old_axes: Callable[[Sequence[Dim]], Sequence[Dim]]
) -> Compute:
    """A node of another shape, whose element at `axes` is `node`'s at `old_axes(axes)`."""
    steps = loop_vars(node.reduction, len(shape))
    bindings = (*zip(node.axes, old_axes(loop_vars(shape))), *zip(node.reduction_axes, steps))
    result = Tensor(node.result.dtype, tuple(shape))
    return replace(node, result=result, body=Rewriter(bindings)(node.body), schedule={})


def transposed(node: Compute, order: Sequence[int]) -> tuple[Compute, Compute]:
    """The node storing its axes in that order, and a view of that with the original result."""
    shape = [node.result.shape[axis] for axis in order]
    stored = reindexed(node, shape, lambda axes: [axes[order.index(a)] for a in range(len(order))])
    view = stored.result[[node.axes[axis] for axis in order]]
    return stored, Compute(node.result, view, sources=node.sources)


def reading(node: Compute, loads: Mapping[Load, Scalar]) -> Compute:
    return node.rewritten(Rewriter(on_load=lambda load: loads.get(load, load))) if loads else node


def with_reduction(node: Compute, order: Sequence[Var]) -> Compute:
    axes = loop_vars(extents(order), node.result.rank)
    return replace(node, body=substitute(node.body, order, axes), reduction=extents(order))


def with_split_reduction(node: Compute) -> Compute:
    """Splits a reduction loop that was flattened from axes which are no longer adjacent."""
    loops = varying(node.reduction_axes)
    if not (found := divided_loop(loops, [load.offset for load in node.loads])):
        return node
    loop, factor = found
    first = node.result.rank + len(node.reduction)
    outer, inner = loop_vars([loop.extent // factor, factor], first)
    node = replace(node, body=substitute(node.body, [loop], [outer * factor + inner]))
    others = [axis for axis in loops if axis is not loop]
    return with_split_reduction(with_reduction(node, [*others, *varying([outer, inner])]))


def constants(graph: Graph) -> dict[Tensor, Weight]:
    return {node.result: node.weight for node in graph.walk() if isinstance(node, Constant)}


def is_finite_weight(x: Scalar, weights: Mapping[Tensor, Weight]) -> bool:
    """Whether `x` is computed from weights alone, and is never infinite or NaN."""
    values = values_over(x, [leaf for leaf in x.leaves if isinstance(leaf, Var)], weights)
    return values is not None and bool(np.isfinite(values).all())


def fuse_into_users(graph: Graph, can_fuse: Callable[[Sequence[Compute]], bool]) -> None:
    """Goes backwards: a node joins the kernel that holds all of its users."""
    nodes: list[Node | None] = list(graph.nodes)
    readers: dict[Tensor, set[int]] = {tensor: {-1} for tensor in graph.outputs}
    for number, node in reversed(list(enumerate(graph.nodes))):
        home = number
        places = readers.get(node.results[0], set()) if stages_of(node) else set()
        if len(places) == 1 and (place := min(places)) >= 0 and (user := nodes[place]):
            stages = (*stages_of(node), *stages_of(user))
            if stages_of(user) and can_fuse(stages):
                nodes[number], home = None, place
                nodes[place] = Kernel("kernel", stages, sources=merged_sources(node, user))
        for tensor in node.reads():
            readers.setdefault(tensor, set()).add(home)
    graph.nodes = [node for node in nodes if node]


def drop_unread(graph: Graph) -> None:
    """Removes the constants and computations of one scope that nothing reads any longer."""
    read, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not isinstance(node, Compute | Constant) or node.result in read:
            read.update(node.reads())
            kept.append(node)
    graph.nodes = kept[::-1]
