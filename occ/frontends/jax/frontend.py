"""From a JAX function and example arguments to a program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from occ.abi.signature import MAIN_ENTRY, Signature
from occ.abi.trees import Trees
from occ.frontends.common import interface, parsing
from occ.frontends.common.protocol import Choices, Frontend, ImportedProgram, require
from occ.targets import TargetArch


class JAXFrontend(Frontend):
    def translate(self, source: Any, target: TargetArch, choices: Choices) -> ImportedProgram:
        """`source` is a function, or a `jax.export.Exported`, which needs no examples."""
        require("jax", "JAX")
        from occ.frontends.jax import arguments, tracing
        from occ.frontends.stablehlo import read_entry

        call = arguments.Call.of(source, choices.examples)
        examples = call.examples_with(choices.shapes)
        traced, origin = tracing.trace(call, examples), Path(call.name)
        module = parsing.parse(traced.text, origin)
        function = parsing.find_entry(module, origin, "main")
        with module.context:
            inputs, outputs = interface.describe(function, origin)
        # A random key is an array with one more axis, which has a fixed size.
        inputs = [
            replace(spec, name=name, shape=(*_sizes(x.shape), *spec.shape[len(x.shape) :]))
            for spec, name, x in zip(inputs[len(traced.weights) :], call.input_names, examples)
        ]
        inputs = interface.fix_sizes(inputs, {}, choices.dims, origin)
        graph = read_entry(module, function, inputs, call.name, traced.weights)
        names = arguments.output_names(traced.results)
        outputs = [replace(spec, name=name) for spec, name in zip(outputs, names)]
        return ImportedProgram(
            graph,
            Signature(tuple(inputs), interface.with_shapes(outputs, graph.outputs)),
            target,
            input_text=partial(parsing.without_weights, module),
            trees={MAIN_ENTRY: Trees(call.flatten, traced.results.unflatten)},
        )


def _sizes(shape: Sequence[Any]) -> list[int | str]:
    return [size if isinstance(size, int) else str(size) for size in shape]
