"""The back end behind `torch.compile(model, backend="occ")`, which is for inference."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from occ.driver.compiler import CPUCompiler
from occ.errors import UsageError
from occ.frontends.pytorch.decompose import all_decompositions
from occ.frontends.pytorch.private import (
    FakeTensorMode,
    TracingContext,
    aot_autograd,
    inductor_config,
    list_mode_options,
    list_options,
    tracing,
)
from occ.torch_backend.gradients import Gradients
from occ.torch_backend.runner import ORIGIN, Runner
from occ.torch_backend.sharing import DECOMPOSITIONS, sharing_of

_COMPILER_OPTIONS = ("cache", "pipeline", "precision", "quantize")
_OPTIONS = ("freezing", *_COMPILER_OPTIONS)


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Inductor's modes and its other options are accepted, and change nothing."""
    options = options or {}
    if mode not in (None, *list_mode_options()):
        raise UsageError(f"{ORIGIN}: there is no mode '{mode}'", ", ".join(list_mode_options()))
    for name in options:
        if name not in _OPTIONS and name.replace("-", "_") not in list_options():
            raise UsageError(f"{ORIGIN}: there is no option '{name}'", ", ".join(_OPTIONS))
    freezing = bool(options.get("freezing", inductor_config.freezing))
    compiler = CPUCompiler(**{x: options[x] for x in _COMPILER_OPTIONS if x in options})
    return _Compiled(module, example_inputs, freezing, compiler).__call__


class _Compiled:
    """AOTAutograd leaves a graph with no side effects, and applies them itself around each run.

    That graph holds only while the arguments that it writes share memory as the examples did, which
    Dynamo does not check. So each other way of sharing gets a graph of its own.
    """

    def __init__(
        self, module: GraphModule, examples: Sequence[Any], freezing: bool, compiler: CPUCompiler
    ) -> None:
        self._module, self._freezing, self._compiler = module, freezing, compiler
        self._gradients = Gradients(module)
        self._gradients.detach_arguments(module)
        self._usual, self._written = self._lowered(module, examples)
        self._sharing = sharing_of(examples, self._written)
        self._others: dict[tuple, Callable] = {}

    def __call__(self, *arguments: Any) -> Any:
        compiled = self._usual
        if (sharing := sharing_of(arguments, self._written)) != self._sharing:
            sizes = ((x.shape, x.stride()) if torch.is_tensor(x) else x for x in arguments)
            if (key := (sharing, *sizes)) not in self._others:
                with tracing(TracingContext(FakeTensorMode(shape_env=ShapeEnv()))):
                    plain = GraphModule(self._module, self._module.graph)  # less Dynamo's notes
                    self._others[key], _ = self._lowered(plain, arguments, ignore_shape_env=True)
            compiled = self._others[key]
        return self._gradients.run(compiled, arguments, self._written)

    def _lowered(
        self, module: GraphModule, examples: Sequence[Any], **choices: Any
    ) -> tuple[Callable, set[int]]:
        """Also gives the positions of the arguments that it may write."""
        written = {k for k, x in enumerate(examples) if torch.is_tensor(x)}

        def runner(graph: GraphModule, _: Any) -> Runner:
            facts = TracingContext.get().fw_metadata
            if len(facts.input_info) == len(examples):  # or it has merged some that share memory
                written.intersection_update(facts.mutated_inp_runtime_indices)
            return Runner(graph, facts.mutated_inp_runtime_indices, self._freezing, self._compiler)

        lower = aot_autograd(
            fw_compiler=runner, decompositions=all_decompositions() | DECOMPOSITIONS, **choices
        )
        return lower(module, examples), written
