"""From a PyTorch program to a program."""

import os
from pathlib import Path
from typing import Any

from occ.errors import UsageError
from occ.frontends.common.parsing import Parsed, diagnosing
from occ.frontends.common.protocol import Choices, Frontend, ImportedProgram, require
from occ.targets import TargetArch


class PyTorchFrontend(Frontend):
    def translate(self, source: Any, target: TargetArch, choices: Choices) -> ImportedProgram:
        """Takes the `torch` dialect, an `ExportedProgram`, a .pt2 file, a module or a function.

        The examples are a tuple of arguments, a dict of keyword arguments, or the only argument.
        When tracing, a name in the shapes makes that dimension symbolic.
        """
        shapes, dims, examples = choices.shapes, choices.dims, choices.examples
        if isinstance(source, Parsed):
            from occ.frontends.pytorch.dialect import load_function

            with diagnosing(source.path):
                return load_function(
                    source.module, source.function, source.path, target, shapes, dims
                )
        torch = require("torch", "PyTorch")
        from occ.frontends.pytorch import archive, exported, private, tracing

        if isinstance(source, str | os.PathLike):
            traced = archive.read(Path(source))
        elif isinstance(source, torch.export.ExportedProgram):
            call = source.module_call_graph[0].signature
            traced = exported.adopt(
                source, "the exported program", call, private.guards_code(source)
            )
        elif callable(source):
            traced, shapes, examples = tracing.trace(source, examples, shapes), {}, None
        else:
            raise UsageError(f"cannot compile a {type(source).__name__}", "a module or a function")
        if any(isinstance(size, str) for shape in shapes.values() for size in shape):
            raise UsageError(
                f"{traced.origin}: its symbolic dimensions are settled",
                "give dynamic_shapes to torch.export.export",
            )
        if examples is not None:
            shapes = {**traced.inputs.shapes(examples), **shapes}
        return exported.translate(traced, target, shapes, dims)
