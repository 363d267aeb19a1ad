"""Tells whether two traces of one function compute the same."""

from collections.abc import Collection
from typing import Any

import torch
from sympy import Symbol
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from occ.frontends.pytorch.private import HigherOrderOperator
from occ.frontends.pytorch.small_sizes import SYMBOLIC, with_ones
from occ.frontends.pytorch.snapshot import same_data

aten = torch.ops.aten

# These change nothing unless they change the shape.
_RESHAPES = (aten.expand.default, aten.slice.Tensor, aten.view.default, aten.reshape.default)


def same_results(
    a: ExportedProgram, b: ExportedProgram, ones: Collection[Symbol] = (), with_effects: bool = True
) -> bool:
    """Where each of `ones` is 1. Writes and checks count if `with_effects`, and names never do."""
    numbering = _Numbering(ones, with_effects)
    return numbering.of_program(a) == numbering.of_program(b)


class _Numbering:
    """Nodes get one number if they apply one operation to operands of the same numbers."""

    def __init__(self, ones: Collection[Symbol], with_effects: bool) -> None:
        self._ones, self._with_effects = ones, with_effects
        self._numbers: dict[str, int] = {}
        self._tensors: list[Any] = []

    def of_program(self, program: ExportedProgram) -> int:
        stored = {**program.state_dict, **program.constants}
        inputs = [
            self._of_tensor(stored[spec.target]) if spec.target else spec.arg.name
            for spec in program.graph_signature.input_specs
        ]
        return self._of_graph(program.graph_module, inputs)

    def _of_graph(self, module: GraphModule, inputs: Any) -> int:
        remaining, numbers, effects = iter(inputs), dict[Node, int](), -1
        for node in module.graph.nodes:
            if node.target in _RESHAPES and self._shape(node) == self._shape(node.args[0]):
                numbers[node] = numbers[node.args[0]]
                continue
            key: Any
            if node.op == "placeholder":
                key = next(remaining)
            elif node.op == "get_attr":
                inner = getattr(module, node.target)
                count = len(inner.graph.nodes) if isinstance(inner, GraphModule) else 0
                key = self._of_graph(inner, range(count)) if count else self._of_tensor(inner)
            elif isinstance(value := node.meta.get("val"), SYMBOLIC) and value.node.has_hint():
                key = with_ones(value, self._ones)
            else:
                operands = map_arg((node.args, node.kwargs), lambda x: {numbers[x]})
                key = node.target, operands, effects
            numbers[node] = self._numbers.setdefault(f"{node.op} {key!r}", len(self._numbers))
            if self._with_effects and node.op == "call_function" and _has_effect(node):
                effects = numbers[node]
        return numbers[module.graph.output_node()]

    def _shape(self, node: Node) -> list:
        return [with_ones(size, self._ones) for size in node.meta["val"].shape]

    def _of_tensor(self, tensor: Any) -> str:
        for number, known in enumerate(self._tensors):
            if known is tensor or _are_equal_constants(known, tensor):
                return f"tensor {number}"
        self._tensors.append(tensor)
        return f"tensor {len(self._tensors) - 1}"


def _has_effect(node: Node) -> bool:
    is_inner_graph = isinstance(node.target, HigherOrderOperator)
    is_of_types = node.target == aten._assert_tensor_metadata.default
    return is_inner_graph or (node.is_impure() and not is_of_types)


def _are_equal_constants(*tensors: Any) -> bool:
    return all(type(x) is torch.Tensor and not x.is_meta for x in tensors) and same_data(*tensors)
