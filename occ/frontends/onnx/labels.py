"""A classifier's labels. A compiled model has no strings, so it gives a label's position."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from occ.errors import OccError
from occ.frontends.onnx.structure import node_label, running_order

Labels = tuple[int | str, ...]
_LISTS = "classlabels_strings", "classlabels_int64s", "classlabels_ints"
# Each passes on some of the elements of its first input.
_MOVERS = ("Identity", "Cast", "Reshape", "Squeeze", "Flatten", "Gather", "ArrayFeatureExtractor")
_KEEPING_COLUMNS = ("Identity", "Cast", "Normalizer")


def _listed(node: onnx.NodeProto) -> Labels:
    lists = (x for x in node.attribute if x.name in _LISTS)
    return next((_decoded(x.strings) or tuple(x.ints) for x in lists), ())


def _decoded(strings: Sequence[bytes]) -> Labels:
    return tuple(x.decode(errors="replace") for x in strings)


def labels_by_tensor(graph: onnx.GraphProto) -> tuple[dict[str, Labels], dict[str, Labels]]:
    """Of the tensors that hold string labels, and of those that have a column for each class."""
    tables = (x for x in graph.initializer if x.data_type == TensorProto.STRING)
    named, scored = {x.name: _decoded(x.string_data) for x in tables}, dict[str, Labels]()
    if not named and not any(map(_listed, graph.node)):
        return {}, {}
    for position in running_order(graph.node, ()):
        node = graph.node[position]
        first, labels = next(iter(node.input), ""), _listed(node)
        if labels:
            is_per_pair = node.op_type == "SVMClassifier" and len(labels) > 2
            if not is_per_pair or any(x.name == "prob_a" for x in node.attribute):
                scored |= dict.fromkeys(node.output[node.op_type != "ZipMap" :], labels)
            if node.op_type != "ZipMap" and isinstance(labels[0], str):
                named |= dict.fromkeys(node.output[:1], labels)
        elif first in scored and node.op_type in _KEEPING_COLUMNS:
            scored |= dict.fromkeys(node.output, scored[first])
        casts = [x.i for x in node.attribute if x.name == "to"]
        moves = node.op_type in _MOVERS and casts in ([], [TensorProto.STRING])
        if not named.keys().isdisjoint(node.input[moves:]):
            label = node_label(node, position)
            raise OccError(
                f"node {label!r} ({node.op_type}): the element type string is not supported"
            )
        if first in named:
            named |= dict.fromkeys(node.output, named[first])
    return named, scored


def without_strings(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy, if need be, in which each string label is its position."""
    named, scored = labels_by_tensor(model.graph)
    if not any(x and isinstance(x[0], str) for x in (*named.values(), *scored.values())):
        return model
    numbered = onnx.ModelProto()
    numbered.CopyFrom(model)
    graph = numbered.graph
    for tensor in (x for x in graph.initializer if x.name in named):
        positions = np.arange(len(tensor.string_data)).reshape(tensor.dims)
        tensor.CopyFrom(numpy_helper.from_array(positions, tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == _LISTS[0]:
                name = _LISTS[2 if node.op_type.startswith(("Linear", "SVM")) else 1]
                attribute.CopyFrom(helper.make_attribute(name, range(len(attribute.strings))))
            elif attribute.name == "to" and node.input[0] in named:
                attribute.i = TensorProto.INT64
    for info in (*graph.output, *graph.value_info):
        if info.name in named:
            info.type.tensor_type.elem_type = TensorProto.INT64
        elif info.name in scored and info.type.HasField("sequence_type"):
            info.type.sequence_type.elem_type.map_type.key_type = TensorProto.INT64
    return numbered
