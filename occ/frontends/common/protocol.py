"""What a frontend may know about a model beyond its code."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from occ.abi.trees import Trees
from occ.errors import OccError
from occ.ir.program import Program


@dataclass
class ImportedProgram(Program):
    """Its weights and `input_text` are read in a forked process, so they call no framework."""

    # The model in its framework's dialect, without bulk weights. Called only for a dump.
    input_text: Callable[[], str] | None = None
    trees: Trees | None = None


def require(package: str, framework: str) -> ModuleType:
    """Imports an optional package, which the extra of the same name installs."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise OccError(
            f"this model needs {framework}, which cannot be imported: {error}",
            f"pip install 'opencompiler[{package}]'",
        ) from None
