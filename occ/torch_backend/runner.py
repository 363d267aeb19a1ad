"""Compiles and runs one of the graphs without side effects that AOTAutograd makes."""

import operator
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from occ.driver.compiler import CPUCompiler
from occ.errors import blame
from occ.frontends.pytorch.dialect import load_function
from occ.frontends.pytorch.guards import sizes_of
from occ.frontends.pytorch.operations import memory_order
from occ.frontends.pytorch.private import OpOverload, write_count
from occ.frontends.pytorch.writer import Function, write_function
from occ.runtime.tensors import as_complex, as_pairs
from occ.targets import TargetArch

ORIGIN = "torch.compile"
_UNKNOWN_TO_NUMPY = (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)


@dataclass(frozen=True)
class _Version:
    """The graph compiled with one set of frozen weights."""

    model: Any
    inputs: list[tuple[str, int]]  # each one's name, and its position among the arguments
    stamps: list[tuple]


class Runner:
    """Takes every weight as an input, unless `freezing`.

    The compiled code returns tensors that own their memory. Results that are views of those, or of
    the arguments, are made here, so that they share memory as they do in eager mode.
    """

    _boxed_call = True

    def __init__(
        self, module: GraphModule, written: Collection[int], freezing: bool, compiler: CPUCompiler
    ) -> None:
        self._module, self._compiler = module, compiler
        self._placeholders = module.graph.find_nodes(op="placeholder")
        for node in self._placeholders:
            node.meta.setdefault("val", 0)  # a size that has been fixed has none
        self._results = module.graph.output_node().args[0]
        self._views, self._computed = _split_views(module.graph)
        self._orders = {
            x: memory_order(x.meta["val"]) for x in (*self._placeholders, *self._computed)
        }
        self._written = written
        self._frozen: list[int] | None = None if freezing else []
        self._versions: dict[tuple[int, ...], _Version] = {}

    def __call__(self, arguments: list[Any]) -> list[Any]:
        values, version = dict(zip(self._placeholders, arguments)), self._version_for(arguments)
        inputs = {
            name: _passed(arguments[k], self._orders[self._placeholders[k]])
            for name, k in version.inputs
        }
        for node, array in zip(self._computed, version.model.run(inputs).values()):
            values[node] = _returned(array, node.meta["val"], self._orders[node])
        for node in self._views:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)
        return list(map_arg(self._results, values.__getitem__))

    def _version_for(self, arguments: list[Any]) -> _Version:
        """A parameter that changes is frozen again. A buffer that changes becomes an input."""
        if self._frozen is None:
            self._frozen = [k for k, x in enumerate(arguments) if self._can_freeze(k, x)]
        weights = [arguments[k] for k in self._frozen]
        key, stamps = tuple(map(id, weights)), list(map(_stamp, weights))
        if version := self._versions.get(key):
            if version.stamps == stamps:
                return version
            changes = zip(self._frozen, weights, stamps, version.stamps)
            kept = [k for k, x, new, old in changes if new == old or _is_parameter(x)]
            if kept != self._frozen:
                self._frozen, self._versions = kept, {}
                return self._version_for(arguments)
        model = self._compile(arguments, self._frozen)
        inputs = [(spec.name, int(spec.name)) for spec in model.signature.inputs]
        self._versions[key] = _Version(model, inputs, stamps)
        for weight in weights:
            weakref.finalize(weight, _forget, weakref.ref(self), key)
        return self._versions[key]

    def _can_freeze(self, position: int, x: Any) -> bool:
        """PyTorch does not count the writes to a tensor that was made in inference mode."""
        is_buffer = hasattr(x, "_dynamo_static_input_type") and not x.is_inference()
        is_fixed = position not in self._written and not sizes_of([self._placeholders[position]])
        return is_fixed and (_is_parameter(x) or is_buffer)

    def _compile(self, arguments: list[Any], frozen: list[int]) -> Any:
        constants: dict[Node, Any] = {self._placeholders[k]: arguments[k] for k in frozen}
        graph, copies = Graph(self._module), dict[Node, Node]()
        inputs = {}
        for k, node in enumerate(self._placeholders):
            copies[node] = own = graph.node_copy(node)
            if node in constants:
                constants[own] = constants.pop(node)
            else:
                inputs[own] = str(k)
                copies[node] = _from_memory_order(own, self._orders[node])
        graph.graph_copy(self._module.graph, copies)
        results = [_permuted(copies[x], self._orders[x]) for x in self._computed]
        # The checks in a graph must run even if all that it returns is views.
        outputs = [(f"output.{k}", x) for k, x in enumerate(results or [0])]
        graph.output(results)
        graph.eliminate_dead_code()
        constants |= _sizes_of_inputs(list(inputs))
        inputs = {x: name for x, name in inputs.items() if x not in constants}
        with blame(ORIGIN):
            module, entry, arrays = write_function(Function(graph, inputs, constants, outputs))
        program = load_function(module, entry, ORIGIN, TargetArch.detect_host(), weights=arrays)
        return self._compiler.jit(program, threads=torch.get_num_threads())


def _split_views(graph: Graph) -> tuple[list[Node], list[Node]]:
    """The views that lead to the results, in order, and what those and the results need besides."""
    needed = set(graph.output_node().all_input_nodes)
    for node in reversed(graph.nodes):
        if node in needed and _is_view(node):
            needed.update(node.all_input_nodes)
    nodes = [node for node in graph.nodes if node in needed and node.op != "placeholder"]
    return list(filter(_is_view, nodes)), [node for node in nodes if not _is_view(node)]


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return isinstance(node.target, OpOverload) and node.target.is_view


def _permuted(node: Node, order: list[int]) -> Node:
    if order == sorted(order):
        return node
    result = node.graph.call_function(torch.ops.aten.permute.default, (node, order))
    result.meta["val"] = node.meta["val"].permute(order)
    return result


def _from_memory_order(placeholder: Node, order: list[int]) -> Node:
    """Has it take its tensor as that lies in memory, which saves a copy of each transposed one."""
    if order != sorted(order):
        placeholder.meta["val"] = placeholder.meta["val"].permute(order)
    return _permuted(placeholder, _inverse(order))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _sizes_of_inputs(placeholders: Sequence[Node]) -> dict[Node, Any]:
    """Dynamo passes each dynamic size as a number too, which would hide whose size it is."""
    sources = dict(sizes_of(placeholders))
    numbers = (node for node in placeholders if isinstance(node.meta["val"], torch.SymInt))
    return {n: sources[size] for n in numbers if (size := n.meta["val"].node.expr) in sources}


def _is_parameter(x: Any) -> bool:
    return isinstance(x, torch.nn.Parameter)


def _stamp(weight: torch.Tensor) -> tuple:
    return write_count(weight), weight.data_ptr()


def _forget(runner: weakref.ref[Runner], key: tuple[int, ...]) -> None:
    if alive := runner():
        alive._versions.pop(key, None)


def _passed(x: Any, order: list[int]) -> Any:
    """There is an input for each weight, and `numpy` is several times as quick as DLPack."""
    if not isinstance(x, torch.Tensor):
        return x
    if order != sorted(order):
        x = x.permute(order)
    if x.is_complex():
        return as_pairs(x)
    return x.numpy(force=True) if x.is_cpu and x.dtype not in _UNKNOWN_TO_NUMPY else x


def _returned(array: np.ndarray, traced: Any, order: list[int]) -> Any:
    if not isinstance(traced, torch.Tensor):
        return array.item()
    bits = as_complex(array) if traced.is_complex() else array.view(f"u{array.itemsize}")
    tensor = torch.from_numpy(bits).view(traced.dtype)
    return tensor.permute(_inverse(order)).detach()  # or autograd would take it for a view
