"""The back end behind `torch.compile(model, backend="occ")`, which is for inference."""

import ctypes
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node

from occ.driver.compiler import CPUCompiler
from occ.frontends.onnx.importer import blame
from occ.frontends.pytorch.decompose import all_decompositions
from occ.frontends.pytorch.dialect import load_function
from occ.frontends.pytorch.operations import memory_order
from occ.frontends.pytorch.writer import Function, write_function
from occ.targets import TargetArch

_ORIGIN = "torch.compile"
_SAMPLED_BYTES = 32


def compile_graph(module: GraphModule, example_inputs: Sequence[Any]) -> Any:
    """AOTAutograd leaves a graph with no side effects, and applies them itself around each run."""
    lower = aot_autograd(
        fw_compiler=lambda graph, _: _Runner(graph), decompositions=all_decompositions()
    )
    with torch.no_grad():
        compiled = lower(module, example_inputs)
    return torch.no_grad()(compiled)


@dataclass(frozen=True)
class _Version:
    """The graph compiled with one set of weights."""

    model: Any
    stamps: list[tuple]


class _Runner:
    """Dynamo passes weights as arguments, but they must be constants to be folded and packed.

    So the graph is compiled when it first runs, and again if a parameter changes. A buffer that
    changes is an input from then on.
    """

    _boxed_call = True

    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._results = module.graph.output_node().args[0]
        self._orders = {
            x: memory_order(x.meta["val"]) for x in self._results if isinstance(x, Node)
        }
        self._sizes = _sizes_of_inputs(self._placeholders)
        self._weights: list[int] | None = None
        self._versions: dict[tuple[int, ...], _Version] = {}

    def __call__(self, arguments: list[Any]) -> list[Any]:
        model = self._model_for(arguments)
        outputs = iter(model.run({name: arguments[int(name)] for name in _names(model)}).values())
        return [
            _returned(next(outputs), x.meta["val"], self._orders[x]) if isinstance(x, Node) else x
            for x in self._results
        ]

    def _model_for(self, arguments: list[Any]) -> Any:
        if self._weights is None:
            self._weights = [k for k, x in enumerate(arguments) if self._is_weight(k, x)]
        weights = [arguments[k] for k in self._weights]
        key, stamps = tuple(map(id, weights)), list(map(_stamp, weights))
        if version := self._versions.get(key):
            if version.stamps == stamps:
                return version.model
            changes = zip(self._weights, weights, stamps, version.stamps)
            kept = [
                k for k, x, new, old in changes if new == old or isinstance(x, torch.nn.Parameter)
            ]
            if kept != self._weights:
                self._weights, self._versions = kept, {}
                return self._model_for(arguments)
        self._versions[key] = _Version(self._compile(arguments, self._weights), stamps)
        for weight in weights:
            weakref.finalize(weight, _forget, weakref.ref(self), key)
        return self._versions[key].model

    def _is_weight(self, position: int, x: Any) -> bool:
        is_static = isinstance(x, torch.nn.Parameter) or hasattr(x, "_dynamo_static_input_type")
        return is_static and all(
            isinstance(n, int) for n in self._placeholders[position].meta["val"].shape
        )

    def _compile(self, arguments: list[Any], weights: list[int]) -> Any:
        constants = {self._placeholders[k]: arguments[k] for k in weights} | self._sizes
        inputs = {
            node: str(k) for k, node in enumerate(self._placeholders) if node not in constants
        }
        outputs = [(f"output.{k}", x) for k, x in enumerate(self._results) if isinstance(x, Node)]
        with blame(_ORIGIN):
            module, entry, arrays = write_function(
                Function(self._module.graph, inputs, constants, outputs)
            )
        program = load_function(module, entry, _ORIGIN, TargetArch.detect_host(), weights=arrays)
        return CPUCompiler().jit(program, threads=torch.get_num_threads())


def _names(model: Any) -> list[str]:
    return [spec.name for spec in model.signature.inputs]


def _forget(runner: weakref.ref[_Runner], key: tuple[int, ...]) -> None:
    if alive := runner():
        alive._versions.pop(key, None)


def _sizes_of_inputs(placeholders: Sequence[Node]) -> dict[Node, Any]:
    """Dynamo passes each dynamic size as a number too, which would hide whose size it is."""
    sources = {
        size.node.expr: ("size", node, axis)
        for node in placeholders
        for axis, size in enumerate(getattr(node.meta["val"], "shape", ()))
        if isinstance(size, torch.SymInt)
    }
    numbers = (node for node in placeholders if isinstance(node.meta["val"], torch.SymInt))
    return {n: sources[size] for n in numbers if (size := n.meta["val"].node.expr) in sources}


def _stamp(weight: torch.Tensor) -> tuple:
    """A write through `.data` leaves the version as it was, so the first bytes are compared too."""
    address, count = weight.data_ptr(), min(_SAMPLED_BYTES, weight.nbytes)
    start = ctypes.string_at(address, count) if weight.is_cpu and weight.is_contiguous() else b""
    return 0 if weight.is_inference() else weight._version, address, start


def _returned(array: np.ndarray, traced: Any, order: list[int]) -> Any:
    """The code that follows has been traced for this output's order in memory."""
    if not isinstance(traced, torch.Tensor):
        return array.item()
    tensor = torch.from_numpy(array.view(f"u{array.itemsize}")).view(traced.dtype)
    if order == sorted(order):
        return tensor
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
