"""Runs a model that takes or returns sequences or optionals, though compiled ones do not.

Nodes added before the graph build its inputs from tensors, and nodes added after it take its
outputs apart. How many tensors an output holds is learnt from an earlier run.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from occ.frontends.onnx.interface import input_infos

Run = Callable[[onnx.ModelProto, Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]


def has_containers(model: onnx.ModelProto) -> bool:
    infos = (*model.graph.input, *model.graph.output)
    return any(_kind(info.type) in ("sequence_type", "optional_type") for info in infos)


def run_with_containers(model: onnx.ModelProto, feeds: Mapping[str, Any], run: Run) -> list[Any]:
    """A sequence is a list, and an empty optional is None."""
    wrapper = _Wrapper(model, run)
    for info in input_infos(model.graph):
        wrapper.feed(info.name, info.type, feeds[info.name])
    return [wrapper.fetch(info.name, info.type) for info in model.graph.output]


class _Wrapper:
    def __init__(self, model: onnx.ModelProto, run: Run) -> None:
        self._model, self._run = onnx.ModelProto(), run
        self._model.CopyFrom(model)
        self._graph = self._model.graph
        del self._graph.input[:]
        self._feeds: dict[str, np.ndarray] = {}
        self._names = (f"occ.edge{serial}" for serial in itertools.count())

    def feed(self, name: str, type: onnx.TypeProto, value: Any) -> str:
        if _kind(type) == "sequence_type":
            inner = type.sequence_type.elem_type
            if parts := [self.feed(next(self._names), inner, item) for item in value]:
                return self._add("SequenceConstruct", parts, name)
            return self._add("SequenceEmpty", [], name, dtype=inner.tensor_type.elem_type)
        if _kind(type) == "optional_type":
            inner = type.optional_type.elem_type
            if value is None:
                return self._add("Optional", [], name, type=inner)
            return self._add("Optional", [self.feed(next(self._names), inner, value)], name)
        self._feeds[name] = value
        code = type.tensor_type.elem_type
        self._graph.input.append(helper.make_tensor_value_info(name, code, np.shape(value)))
        return name

    def fetch(self, name: str, type: onnx.TypeProto) -> Any:
        if _kind(type) == "sequence_type":
            (length,) = self._tensors([self._add("SequenceLength", [name])])
            numbers = (numpy_helper.from_array(np.array(k)) for k in range(length))
            positions = [self._add("Constant", [], value=number) for number in numbers]
            return self._tensors([self._add("SequenceAt", [name, k]) for k in positions])
        if _kind(type) == "optional_type":
            if not self._tensors([self._add("OptionalHasElement", [name])])[0]:
                return None
            return self.fetch(self._add("OptionalGetElement", [name]), type.optional_type.elem_type)
        return self._tensors([name])[0]

    def _add(self, op_type: str, inputs: Sequence[str], name: str = "", **attributes: Any) -> str:
        name = name or next(self._names)
        self._graph.node.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def _tensors(self, names: Sequence[str]) -> list[np.ndarray]:
        del self._graph.output[:]
        self._graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        results = self._run(self._model, self._feeds) if names else {}
        return [results[name] for name in names]


def _kind(type: onnx.TypeProto) -> str | None:
    return type.WhichOneof("value")
