"""From a PyTorch program to a program."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from occ.errors import UsageError
from occ.frontends.common.protocol import ImportedProgram, require
from occ.targets import TargetArch


class PyTorchFrontend:
    def load(
        self,
        source: Any,
        target: TargetArch,
        shapes: Mapping[str, Sequence[Any]] | None = None,
        dims: Mapping[str, int] | None = None,
        example_inputs: Any = None,
    ) -> ImportedProgram:
        """Translates an `ExportedProgram` or a .pt2 file, or traces a module or a function.

        `example_inputs` are a tuple of arguments, a dict of keyword arguments, or the only
        argument. When tracing, a name in `shapes` makes that dimension symbolic.
        """
        torch = require("torch", "PyTorch")
        from occ.frontends.pytorch import archive, exported, tracing

        if isinstance(source, str | os.PathLike):
            traced = archive.read(Path(source))
        elif isinstance(source, torch.export.ExportedProgram):
            call = source.module_call_graph[0].signature
            traced = exported.adopt(source, "the exported program", call, source._guards_code)
        elif callable(source):
            traced, shapes = tracing.trace(source, example_inputs, shapes or {}), None
            example_inputs = None
        else:
            raise UsageError(f"cannot compile a {type(source).__name__}", "a module or a function")
        if any(isinstance(size, str) for shape in (shapes or {}).values() for size in shape):
            raise UsageError(
                f"{traced.origin}: its symbolic dimensions are settled",
                "give dynamic_shapes to torch.export.export",
            )
        if example_inputs is not None:
            shapes = {**traced.inputs.shapes(example_inputs), **(shapes or {})}
        return exported.translate(traced, target, shapes, dims)
