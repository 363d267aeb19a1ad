"""Makes a backward pass through compiled code fail, where it would silently find no gradient."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from occ.errors import OccError
from occ.frontends.pytorch.private import base_of, set_grad_enabled, storage_id
from occ.torch_backend.runner import ORIGIN


class _NoGradient(torch.autograd.Function):
    """Marks `result`, in place, as computed from `sources`."""

    @staticmethod
    def forward(context: Any, result: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> None:
        raise OccError(
            f"{ORIGIN}: occ compiles for inference, and no gradient flows through its code",
            "run the compiled part under torch.no_grad(), or train with another back end",
        )


class Gradients:
    """Knows which of a Dynamo graph's results would have had a gradient in eager mode."""

    def __init__(self, module: GraphModule) -> None:
        graph = module.graph
        self._results = _needing(graph.output_node().args[0])
        self._arguments = _needing(graph.find_nodes(op="placeholder"))  # once it has run
        switches = graph.find_nodes(op="call_function", target=set_grad_enabled)
        self._may_record = torch.is_grad_enabled() or any(x.args[0] for x in switches)
        self._mode_after = switches[-1].args[0] if switches else None

    def detach_arguments(self, module: GraphModule) -> None:
        """Has AOTAutograd plan for inference. Under `no_grad`, `torch.func.grad` would be zero."""
        if not self._may_record:
            return
        graph = module.graph
        placeholders = graph.find_nodes(op="placeholder")
        for node in (placeholders[k] for k in self._arguments):
            with graph.inserting_after(placeholders[-1]):
                detached = graph.call_method("detach", (node,))
            node.replace_all_uses_with(detached)
            detached.args = (node,)
        module.recompile()

    def run(self, compiled: Callable, arguments: Sequence[Any], written: Collection[int]) -> Any:
        with torch.no_grad():
            results = list(compiled(*arguments))
        if self._may_record and (self._results or self._arguments):
            with torch.enable_grad():
                self._mark(results, arguments, written)
        if self._mode_after is not None:
            set_grad_enabled(self._mode_after)
        return results

    def _mark(self, results: list[Any], arguments: Sequence[Any], written: Collection[int]) -> None:
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        sources = [x for x in tensors if x.requires_grad] or [torch.empty(0, requires_grad=True)]
        for x in (arguments[k] for k in self._arguments if k in written):
            if not (x.is_leaf and x.requires_grad):  # that can only be written under no_grad
                _NoGradient.apply(x, *sources)
        owners = {storage_id(x): base_of(x) for x in tensors}
        remade = {id(x): x for x in tensors}
        for k in self._results:
            if id(x := results[k]) not in remade:
                if storage_id(x) not in owners:
                    owners[storage_id(x)] = _NoGradient.apply(base_of(x), *sources)
                # A view that was made under no_grad has no history, and refuses to be written.
                owner, layout = owners[storage_id(x)], (x.shape, x.stride(), x.storage_offset())
                remade[id(x)] = x if x is owner else owner.as_strided(*layout)
            results[k] = remade[id(x)]


def _needing(nodes: Sequence[Any]) -> list[int]:
    values = (x.meta.get("example_value") if isinstance(x, Node) else None for x in nodes)
    return [k for k, x in enumerate(values) if getattr(x, "requires_grad", False)]
