"""Finds the first node that goes wrong, as `git bisect` finds a commit.

Each probe cuts the graph off after one node. Returning every tensor at once would be quicker, but
it would prevent all fusion, and so hide the faults that fusion makes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from occ.analysis.compare import Difference
from occ.frontends.onnx.structure import names_read, node_label, running_order

# The worst output of a model, or None if the model cannot be compared.
Probe = Callable[[onnx.ModelProto], Difference | None]


@dataclass(frozen=True)
class Divergence:
    node: str
    operator: str
    difference: Difference


def first_divergence(model: onnx.ModelProto, wrong: Difference, probe: Probe) -> Divergence | None:
    """A node behind the output `wrong` that is itself wrong, though its inputs are right."""
    positions = running_order(model.graph.node, ())
    nodes = [model.graph.node[position] for position in positions]
    producers = {name: k for k, node in enumerate(nodes) for name in node.output if name}
    if wrong.name not in producers:
        return None
    parents = [[producers[n] for n in names_read(node) if n in producers] for node in nodes]

    culprit = producers[wrong.name]
    suspects, cleared = _lineage(culprit, parents) - {culprit}, set[int]()
    while suspects:
        # An error may die out and another begin, so a right node clears its lineage only for now.
        ordered = sorted(suspects)
        middle = ordered[len(ordered) // 2]
        lineage = _lineage(middle, parents)
        difference = probe(_cut(model, [nodes[k] for k in sorted(lineage)]))
        if difference and not difference.passed:
            culprit, wrong = middle, difference
            suspects &= lineage - {middle}
        else:
            cleared.add(middle)
            suspects -= lineage if difference else {middle}
        suspects = suspects or set(parents[culprit]) - cleared
    node = nodes[culprit]
    return Divergence(node_label(node, positions[culprit]), node.op_type, wrong)


def _lineage(node: int, parents: Sequence[Sequence[int]]) -> set[int]:
    found = {node}
    for each in range(node, -1, -1):
        if each in found:
            found.update(parents[each])
    return found


def _cut(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> onnx.ModelProto:
    """The model with only `nodes`, returning the results of the last."""
    read = {name for node in nodes for name in names_read(node)}
    unread = {tensor.name for tensor in model.graph.initializer} - read
    graph = onnx.helper.make_graph(
        nodes,
        model.graph.name,
        [info for info in model.graph.input if info.name not in unread],
        [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name],
        [tensor for tensor in model.graph.initializer if tensor.name in read],
        sparse_initializer=model.graph.sparse_initializer,
    )
    return onnx.ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=graph,
    )
