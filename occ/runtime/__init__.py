"""Runs compiled models. Loading a library imports neither MLIR, LLVM nor onnx."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from occ.runtime.jit import JITExecutor
    from occ.runtime.library import CPURuntimeExecutor
    from occ.runtime.metadata import read_signature
    from occ.runtime.model import Model

__all__ = ["CPURuntimeExecutor", "JITExecutor", "Model", "read_signature"]

_HOMES = {
    "CPURuntimeExecutor": "library",
    "JITExecutor": "jit",
    "Model": "model",
    "read_signature": "metadata",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
