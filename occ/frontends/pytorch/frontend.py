"""From a PyTorch program to a program."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from occ.abi.signature import MAIN_ENTRY
from occ.errors import UsageError
from occ.frontends.common.entries import joined
from occ.frontends.common.parsing import Parsed, diagnosing
from occ.frontends.common.protocol import Choices, Frontend, ImportedProgram, require
from occ.targets import TargetArch


class PyTorchFrontend(Frontend):
    def translate(self, source: Any, target: TargetArch, choices: Choices) -> ImportedProgram:
        """Takes the `torch` dialect, an `ExportedProgram`, a .pt2 file, a module or a function.

        The examples are a tuple of arguments, a dict of keyword arguments, or the only argument.
        When tracing, a name in the shapes makes that dimension symbolic.
        """
        if isinstance(source, Parsed):
            from occ.frontends.pytorch.dialect import load_function

            with diagnosing(source.path):
                function = source.module, source.function, source.path
                return load_function(*function, target, choices.shapes, choices.dims)
        programs = self.translate_together({MAIN_ENTRY: (source, choices)}, target)
        return joined(programs) if len(programs) > 1 else programs[MAIN_ENTRY]

    def translate_together(
        self, entries: Mapping[str, tuple[Any, Choices]], target: TargetArch
    ) -> dict[str, ImportedProgram]:
        """A buffer or a cache that one of the entries writes is state in all."""
        torch = require("torch", "PyTorch")
        from occ.frontends.pytorch import archive, exported, private
        from occ.frontends.pytorch.entries import Sizes, trace_all, translate_all
        from occ.frontends.pytorch.tracing import Traceable

        functions, traces, sizes = {}, {}, {}
        for name, (source, choices) in entries.items():
            shapes = choices.shapes
            if isinstance(source, str | os.PathLike):
                traced = archive.read(Path(source))
            elif isinstance(source, torch.export.ExportedProgram):
                call, guards = source.module_call_graph[0].signature, private.guards_code(source)
                traced = exported.adopt(source, "the exported program", call, guards)
            elif callable(source):
                functions[name] = Traceable.of(source, choices.examples, shapes)
                sizes[name] = Sizes({}, choices.dims)
                continue
            else:
                kind = type(source).__name__
                raise UsageError(f"cannot compile a {kind}", "a module or a function")
            if any(isinstance(size, str) for shape in shapes.values() for size in shape):
                raise UsageError(
                    f"{traced.origin}: its symbolic dimensions are settled",
                    "give dynamic_shapes to torch.export.export",
                )
            if choices.examples is not None:
                shapes = {**traced.inputs.shapes(choices.examples), **shapes}
            traces[name], sizes[name] = traced, Sizes(shapes, choices.dims)
        return translate_all(trace_all(functions) | traces, target, sizes)
