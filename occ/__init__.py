"""Compiles ML models to fast, self-contained native libraries.

Everything is imported on first use: loading a compiled library needs neither MLIR, LLVM nor onnx.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from occ.errors import OccError, UsageError

if TYPE_CHECKING:
    from occ.backend.jit import JITExecutor, JITModel
    from occ.driver.compiler import CPUCompiler
    from occ.frontends.jax.frontend import JAXFrontend
    from occ.frontends.onnx.frontend import ONNXFrontend
    from occ.frontends.pytorch.frontend import PyTorchFrontend
    from occ.runtime.library import CPURuntimeExecutor
    from occ.targets import TargetArch

__version__ = "0.1.0"
__all__ = [
    "CPUCompiler",
    "CPURuntimeExecutor",
    "JAXFrontend",
    "JITExecutor",
    "ONNXFrontend",
    "OccError",
    "PyTorchFrontend",
    "TargetArch",
    "UsageError",
    "compile",
    "load",
]

_HOMES = {
    "CPUCompiler": "occ.driver.compiler",
    "CPURuntimeExecutor": "occ.runtime.library",
    "JITExecutor": "occ.backend.jit",
    "ONNXFrontend": "occ.frontends.onnx.frontend",
    "JAXFrontend": "occ.frontends.jax.frontend",
    "PyTorchFrontend": "occ.frontends.pytorch.frontend",
    "TargetArch": "occ.targets",
}


def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    threads: int | None = None,
    target: str | None = None,
    pipeline: str | os.PathLike[str] | None = None,
    precision: str | None = None,
    quantize: str | None = None,
    state: str | Sequence[str] = (),
    tuning: str | os.PathLike[str] | None = None,
    cache: bool = True,
) -> JITModel:
    """Compiles a path, an `onnx.ModelProto`, or a PyTorch or JAX program, for this machine.

    `example_inputs` or `shapes` fix the inputs' dimensions; the rest stay symbolic. A function is
    traced with its examples, and a name in `shapes` makes that dimension symbolic. `target` may
    name this machine's GPU. `pipeline` is a name or a file: the target's default unless the source
    is a dump, which records its own. `precision`, `quantize`, `state` and `tuning` are as for
    `occ compile`. With `cache=False`, the cache of compiled kernels is neither read nor written.
    A dict of (source, examples) gives a model several entries.
    """
    from occ.driver.compiler import CPUCompiler

    compiler = CPUCompiler(
        target, pipeline, precision=precision, quantize=quantize, tuning=tuning, cache=cache
    )
    return compiler.jit(source, example_inputs, shapes=shapes, threads=threads, state=state)


def load(
    path: str | os.PathLike[str], threads: int | None = None, device: str | None = None
) -> CPURuntimeExecutor:
    """Loads a shared library that `occ compile` wrote. By default it runs on every core.

    On a Mac, `device` is "cpu", "metal" or "ane". The default is Metal, if the library has it.
    """
    from occ.runtime.library import CPURuntimeExecutor

    return CPURuntimeExecutor(path, threads, device)


def __getattr__(name: str) -> Any:
    if name == "onnx_backend":
        return importlib.import_module("occ.onnx_backend")
    if name not in _HOMES:
        raise AttributeError(f"module 'occ' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
