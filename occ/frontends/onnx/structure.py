"""Walks a model's graphs, and orders their nodes."""

from collections.abc import Container, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import onnx

from occ.errors import OccError


def domain_of(proto: onnx.NodeProto | onnx.FunctionProto | onnx.OperatorSetIdProto) -> str:
    return "" if proto.domain == "ai.onnx" else proto.domain


def opsets_of(proto: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(opset): opset.version for opset in proto.opset_import}


def node_label(node: onnx.NodeProto, position: int) -> str:
    return str(node.name or f"{node.op_type}_{position}")


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def names_read(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and the outer names that its subgraphs use."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {item.name for item in (*graph.input, *graph.initializer)}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in names_read(inner)]
        names += [name for name in (*used, *(o.name for o in graph.output)) if name not in own]
    return names


def first_users(nodes: Sequence[onnx.NodeProto]) -> dict[str, str]:
    """For each name that is read, the label of the first node that reads it."""
    last_first = reversed(list(enumerate(nodes)))
    return {name: node_label(node, k) for k, node in last_first for name in names_read(node)}


def running_order(nodes: Sequence[onnx.NodeProto], given: Container[str]) -> list[int]:
    """The nodes' positions, each after those that it reads from. `given` may not be redefined."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise OccError(f"node {node_label(node, position)!r} defines {name!r} again")
            producers[name] = position
    needs = {
        position: [producers[name] for name in names_read(node) if name in producers]
        for position, node in enumerate(nodes)
    }
    if all(other < position for position, others in needs.items() for other in others):
        return list(needs)
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = [repr(node_label(nodes[position], position)) for position in error.args[1]]
        raise OccError(f"the graph has a cycle: {' -> '.join(cycle[:8])}") from None
