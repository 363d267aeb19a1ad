"""What a frontend is given, and what it returns."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from occ.abi.trees import Trees
from occ.errors import OccError
from occ.ir.program import MODEL, Program
from occ.targets import TargetArch


@dataclass(frozen=True)
class Choices:
    """The user's options that shape the program itself."""

    shapes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    entry: str | None = None
    precision: str | None = None
    quantize: str | None = None
    examples: Any = None  # the arguments to trace a Python function with
    state: Sequence[str] = ()  # the rules of --state
    tuning: Path | None = None


@dataclass(frozen=True)
class Text:
    """The contents of an MLIR file: text, or bytecode. `path` is for messages."""

    text: str | bytes
    path: Path


class Frontend(ABC):
    """Turns one format of model into a program."""

    kind = MODEL  # of the programs that it makes; the driver picks a pipeline by it

    def load(
        self,
        source: Any,
        target: TargetArch,
        shapes: Mapping[str, Sequence[int | str]] | None = None,
        dims: Mapping[str, int] | None = None,
        example_inputs: Any = None,
    ) -> Program:
        """Imports a model without compiling it. The options are those of `CPUCompiler.jit`."""
        choices = Choices(shapes or {}, dims or {}, examples=example_inputs)
        return self.translate(source, target, choices)

    @abstractmethod
    def translate(self, source: Any, target: TargetArch, choices: Choices) -> Program:
        """`load`, with the options gathered. This is the one method that a frontend must have."""

    def translate_together(
        self, entries: Mapping[str, tuple[Any, Choices]], target: TargetArch
    ) -> Mapping[str, Program]:
        """The entries of one model. It may add the starter."""
        return {name: self.translate(x, target, choices) for name, (x, choices) in entries.items()}

    def weights_files(self, model: Path) -> list[Path]:
        """The other files that loading `model` reads."""
        return []


@dataclass
class ImportedProgram(Program):
    """A program, with what its frontend knows beyond the code.

    The build may fork before it reads the weights and `input_text`, so those must not call PyTorch
    or JAX.
    """

    # The model in its framework's dialect, without bulk weights. Called only for a dump.
    input_text: Callable[[], str] | None = None
    trees: Mapping[str, Trees] = field(default_factory=dict)  # by entry


def require(package: str, framework: str, extra: str | None = None) -> ModuleType:
    """Imports an optional package, which an extra installs: by default, that of its name."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise OccError(
            f"this model needs {framework}, which cannot be imported: {error}",
            f"pip install 'opencompiler[{extra or package}]'",
        ) from None
