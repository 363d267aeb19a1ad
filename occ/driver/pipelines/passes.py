"""Finds the passes that are written in Python: occ's own, installed packages', and files."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from occ.errors import OccError, UsageError

Pass = Callable[..., None]


@cache
def our_passes() -> dict[str, str]:
    """The module of each pass, by the pass's name."""
    files = (Path(__file__).parents[2] / "passes").glob("*/[!_]*.py")
    return {f.stem.replace("_", "-"): f"occ.passes.{f.parent.name}.{f.stem}" for f in files}


@cache
def installed_passes() -> dict[str, EntryPoint]:
    """None can take the place of one of occ's."""
    return {x.name: x for x in entry_points(group="occ.passes") if x.name not in our_passes()}


def names_a_file(name: str) -> bool:
    return name.lower().endswith(".py")


def is_users(name: str) -> bool:
    return name not in our_passes() and (names_a_file(name) or name in installed_passes())


def load_pass(name: str, file: Path | None = None) -> Pass:
    if name in our_passes():
        return importlib.import_module(our_passes()[name]).run
    if names_a_file(name) and file is None:
        raise UsageError(
            f"pass '{name}' is a file of code, and a dump runs none", "--pipeline with its file"
        )
    if file and not file.is_file():
        raise UsageError(f"pass '{name}': there is no file {file}")
    with blaming_pass(name):
        found = _imported(file, file.read_bytes()) if file else installed_passes()[name].load()
    if not callable(function := found if callable(found) else getattr(found, "run", None)):
        raise UsageError(f"pass '{name}' defines no function run(program)")
    return function


@cache
def _imported(file: Path, source: bytes) -> Any:
    """Again whenever the file has changed, and with no bytecode left beside it."""
    module = sys.modules[f"occ pass {file}"] = type(sys)(f"occ pass {file}")
    module.__file__ = str(file)
    exec(compile(source, file, "exec"), vars(module))
    return module


def options_of(function: Pass) -> dict[str, Any]:
    """The type of each keyword parameter: its annotation, or else its default's."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return {
        p.name.replace("_", "-"): type(p.default) if p.annotation is p.empty else p.annotation
        for p in parameters
        if p.kind == p.KEYWORD_ONLY
    }


def summary_of(function: Pass) -> str:
    text = function.__doc__ or getattr(inspect.getmodule(function), "__doc__", None) or ""
    return text.strip().partition("\n")[0]


@contextmanager
def blaming_pass(name: str) -> Iterator[None]:
    """A fault in the user's code is no breakdown of the compiler's."""
    try:
        yield
    except OccError as error:
        raise type(error)(f"pass '{name}': {error.message}", error.hint) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [x for x in frames if not Path(x.filename).is_relative_to(Path(__file__).parents[2])]
        place = next((f"{x.filename}:{x.lineno}: " for x in own[::-1] if x.line), "")
        raise OccError(f"pass '{name}': {place}{type(error).__name__}: {error}") from error
