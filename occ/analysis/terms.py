"""Estimates the size of the terms that make up each element of a model's outputs.

Rounding errors are in proportion to those, and a result that has cancelled does not show them. So
the reference runs again with a small random change to each input and weight. An element then moves
by about that fraction of its terms.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from occ.analysis.compare import is_float
from occ.analysis.reference import run_reference
from occ.frontends.onnx.structure import opsets_of, subgraphs

NUDGE = 2.0**-7  # large enough to survive in float16
# A sum's error follows its terms' total magnitude, and a random nudge moves it by less than that.
_MARGIN = 8
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_SETTINGS = 8  # a vector of up to this many floats may be scales or limits that decide a shape
_TABLE = 1021  # random numbers, repeated: a prime, so that no axis of a tensor is in step with them
# How large the terms inside an operator are, where its inputs do not show it. These are
# approximated, or subtract from 1, so their errors do not shrink with their results.
_INNER_TERMS: dict[str, float | None] = {
    **dict.fromkeys(("Erf", "Tanh", "Sigmoid", "Softplus", "Elu", "Celu", "Selu", "Gelu"), 0.01),
    **dict.fromkeys(("Mish", "Swish", "BiasGelu", "FastGelu", "QuickGelu"), 0.01),
    **dict.fromkeys(("Log", "LogSoftmax", "SoftmaxCrossEntropyLoss", "RNN", "GRU", "LSTM"), 0.01),
    **dict.fromkeys(("HannWindow", "HammingWindow", "BlackmanWindow"), 0.01),
    # These round their coordinates.
    **dict.fromkeys(("Resize", "Upsample", "GridSample", "RoiAlign"), 0.1),
    # These are as large as their results, which hardly move when they are near 1.
    **dict.fromkeys(("Exp", "Cos", "Sin", "Cosh", "Softmax"), None),
}


def estimates(
    reference: str,
    model: onnx.ModelProto,
    path: Path,
    inputs: Mapping[str, np.ndarray],
    expected: Mapping[str, np.ndarray],
) -> Iterator[dict[str, np.ndarray]]:
    """Ever better estimates, since a nudge's effects may cancel. Infinity stands for unknown."""
    opset, runs = opsets_of(model).get("", 0), []
    for seed in itertools.count():
        # Both ways, for an element at the corner of a function such as Relu.
        for sign in (1, -1):
            nudge = Nudge(sign * NUDGE, np.random.default_rng(seed), opset)
            runs.append(run_reference(reference, nudge.model(model), path, nudge.arrays(inputs)))
        yield {name: term_sizes(x, [run[name] for run in runs]) for name, x in expected.items()}


def term_sizes(want: np.ndarray, nudged: Sequence[np.ndarray]) -> np.ndarray:
    sizes = reduce(np.maximum, (_gap(x, want) for x in nudged), np.zeros(want.shape))
    # Nothing was nudged behind a number that has not moved.
    return np.where((sizes == 0) & (want != 0), np.inf, _MARGIN / NUDGE * sizes)


def _gap(moved: np.ndarray, want: np.ndarray) -> np.ndarray | float:
    if moved.shape != want.shape:
        return math.inf
    with np.errstate(all="ignore"):
        gaps = np.abs(moved.astype(np.float64) - want.astype(np.float64))
    return np.where(np.isnan(gaps), np.inf, gaps)


@dataclass(frozen=True)
class Nudge:
    fraction: float
    random: np.random.Generator
    opset: int
    # For a node that rounds: the position of an input to nudge as well, and by how much.
    operand: Callable[[onnx.NodeProto], tuple[int, float] | None] = lambda _: None

    def arrays(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        def nudged(array: np.ndarray) -> np.ndarray:
            factors = 1 + self.fraction * self.random.uniform(-1, 1, array.shape)
            with np.errstate(all="ignore"):
                return np.asarray(array * factors).astype(array.dtype)

        return {name: nudged(x) if is_float(x.dtype) else x for name, x in inputs.items()}

    def model(self, original: onnx.ModelProto) -> onnx.ModelProto:
        """The nudges are nodes, so that the weights can stay in their files."""
        model = onnx.ModelProto()
        model.CopyFrom(original)
        self._graph(model.graph)
        for function in model.functions:
            self._nodes(function.node, [])
        return model

    def _graph(self, graph: onnx.GraphProto) -> None:
        declared, first = {info.name: info for info in graph.input}, []
        # ONNX Runtime gives wrong results for scales of this operator that are not constants.
        spared = {x for node in graph.node if node.op_type == "MatMulNBits" for x in node.input}
        for tensor in (x for x in graph.initializer if _is_weight(x) and x.name not in spared):
            name, tensor.name = tensor.name, _exact(tensor.name)
            if name in declared:
                declared[name].name = tensor.name
            first += self._noise(name)
        self._nodes(graph.node, first)

    def _nodes(self, nodes: MutableSequence[onnx.NodeProto], first: list[onnx.NodeProto]) -> None:
        result = list(first)
        for node in nodes:
            for graph in subgraphs(node):
                self._graph(graph)
            if (found := self.operand(node)) and node.output:
                source, name = node.input[found[0]], f"{node.output[0]} (operand)"
                own = replace(self, fraction=math.copysign(found[1], self.fraction))
                result += [
                    helper.make_node("Identity", [source], [_exact(name)]),
                    *own._noise(name),
                ]
                node.input[found[0]] = name
            result.append(node)
            is_weight = node.op_type == "Constant" and any(_is_weight(a.t) for a in node.attribute)
            if is_weight or node.op_type in _INNER_TERMS:
                for index, name in enumerate(node.output):
                    if name:
                        node.output[index] = _exact(name)
                        result += self._noise(name, _INNER_TERMS.get(node.op_type))
        del nodes[:]
        nodes.extend(result)

    def _noise(self, name: str, size: float | None = None) -> list[onnx.NodeProto]:
        """Makes `name` from its exact value, nudged by a fraction of `size` or of itself."""
        exact, draw, change = _exact(name), f"{name} (draw)", f"{name} (change)"
        return [
            *self._draw(exact, draw, abs(self.fraction) * (size or 1)),
            helper.make_node(*(("Identity", [draw]) if size else ("Mul", [draw, exact])), [change]),
            helper.make_node("Add" if self.fraction > 0 else "Sub", [exact, change], [name]),
        ]

    def _draw(self, like: str, name: str, limit: float) -> list[onnx.NodeProto]:
        """Makes `name`: numbers between `-limit` and `limit`, of the type and shape of `like`."""
        make = helper.make_node
        if self.opset < 22:  # from which on ONNX Runtime has no random operators
            seed = float(self.random.integers(1 << 24))
            return [make("RandomUniformLike", [like], [name], low=-limit, high=limit, seed=seed)]
        table, zero, one, period, size, shape, count, places, flat, shaped = (
            f"{name} {number}" for number in range(10)
        )
        return [
            make("Constant", [], [table], value_floats=self.random.uniform(-limit, limit, _TABLE)),
            *(
                make("Constant", [], [n], value_int=v)
                for n, v in ((zero, 0), (one, 1), (period, _TABLE))
            ),
            make("Size", [like], [size]),
            make("Shape", [like], [shape]),
            make("Range", [zero, size, one], [count]),
            make("Mod", [count, period], [places]),
            make("Gather", [table, places], [flat]),
            make("Reshape", [flat, shape], [shaped], allowzero=1),
            make("CastLike", [shaped, like], [name]),
        ]


def _exact(name: str) -> str:
    return f"{name} (exact)"


def _is_weight(tensor: TensorProto) -> bool:
    is_large = len(tensor.dims) > 1 or math.prod(tensor.dims) > _SETTINGS
    return tensor.data_type in _FLOATS and is_large
