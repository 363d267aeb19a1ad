"""One entry of a pipeline: a pass of ours, from a file in occ/passes, or upstream MLIR's."""

import difflib
import importlib
import inspect
import re
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from occ.errors import OccError, UsageError
from occ.ir import mlir
from occ.ir.program import Program

Option = bool | int | float | str | tuple


class PassFailure(OccError):
    """MLIR or LLVM refused the IR."""


@dataclass(frozen=True)
class Step:
    name: str
    options: tuple[tuple[str, Option], ...] = ()

    @property
    def is_ours(self) -> bool:
        return self.name in our_passes()

    def __str__(self) -> str:
        """The step as MLIR's pass manager and `--passes` spell it."""
        options = " ".join(f"{key}={_spelt(value)}" for key, value in self.options)
        return f"{self.name}{{{options}}}" if options else self.name


@cache
def our_passes() -> dict[str, str]:
    """The module of each pass, by the pass's name."""
    files = (Path(__file__).parents[2] / "passes").glob("*/[!_]*.py")
    return {f.stem.replace("_", "-"): f"occ.passes.{f.parent.name}.{f.stem}" for f in files}


def check_steps(steps: Sequence[Step], origin: str) -> None:
    """Refuses unknown passes and options before any work is done."""
    for step in steps:
        try:
            if step.is_ours:
                _check_options(step)
            else:
                _check_upstream(str(step))
        except UsageError as error:
            raise UsageError(f"{origin}: {error.message}", error.hint) from None


def run_steps(steps: Sequence[Step], program: Program) -> None:
    """Runs one pass of ours, or any number of upstream's."""
    if steps[0].is_ours:
        [step] = steps
        options = {key.replace("-", "_"): value for key, value in step.options}
        _function(step.name)(program, **options)
        return
    module, passes = program.module, ",".join(map(str, steps))
    try:
        manager = _pass_manager(passes, module.context)
        manager.enable_verifier(False)  # once after them all is a third quicker than after each
        manager.run(module.operation)
        module.operation.verify()
    except mlir.ir.MLIRError as error:
        raise PassFailure(f"{passes} failed: {diagnosis(error)}") from None


def diagnosis(error: mlir.ir.MLIRError) -> str:
    return next((d.message for d in error.error_diagnostics), error.message)


def parse_steps(text: str) -> list[Step]:
    """Reads `a,b{option=value other=value},func.func(c,d)`."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    return [_parse_step(piece.strip()) for piece in pieces if piece.strip()]


def _parse_step(text: str) -> Step:
    match = re.fullmatch(r"([\w-]+)\s*\{(.*)\}", text, re.DOTALL)
    if not match or match[1] not in our_passes():
        return Step(text)
    pairs = (option.partition("=") for option in match[2].split())
    return Step(match[1], tuple((key, _parse_value(value or "true")) for key, _, value in pairs))


def _parse_value(text: str) -> Option:
    if "," in text:
        return tuple(_parse_value(item) for item in text.split(",") if item)
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)


def _spelt(value: Option) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_spelt, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _pass_manager(passes: str, context: mlir.ir.Context) -> mlir.PassManager:
    return mlir.PassManager.parse(f"builtin.module({passes})", context)


def _function(name: str) -> Callable[..., None]:
    return importlib.import_module(our_passes()[name]).run


@cache
def _option_types(name: str) -> dict[str, Any]:
    parameters = inspect.signature(_function(name), eval_str=True).parameters.values()
    return {p.name.replace("_", "-"): p.annotation for p in parameters if p.kind == p.KEYWORD_ONLY}


def _check_options(step: Step) -> None:
    known = _option_types(step.name)
    for key, value in step.options:
        kind = known.get(key.replace("_", "-"))
        if kind is None:
            raise UsageError(f"pass '{step.name}' has no option '{key}'", ", ".join(known) or None)
        if not _has_type(value, kind):
            raise UsageError(
                f"option '{key}' of pass '{step.name}' takes {inspect.formatannotation(kind)},"
                f" not {value!r}"
            )


def _has_type(value: Option, kind: Any) -> bool:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return value in arguments
    if origin in (types.UnionType, typing.Union):
        return any(_has_type(value, argument) for argument in arguments)
    if origin is not None:
        return isinstance(value, tuple) and all(_has_type(item, arguments[0]) for item in value)
    return type(value) is kind or (kind is float and type(value) is int)


@cache
def _checking_context() -> mlir.ir.Context:
    return mlir.new_context()


@cache
def _check_upstream(text: str) -> None:
    try:
        _pass_manager(text, _checking_context())
    except ValueError as error:
        cause = str(error).splitlines()[0]
        if unknown := re.search(r"'(.*)' does not refer to a registered pass", cause):
            if unknown[1] in our_passes():
                raise UsageError(f"pass '{unknown[1]}' cannot be nested in '{text}'") from None
            nearest = difflib.get_close_matches(unknown[1], sorted(our_passes()), n=1)
            raise UsageError(f"unknown pass '{unknown[1]}'", *nearest) from None
        if anchor := re.search(r"restricted to '(.*?)'", cause):
            message = f"pass '{text}' runs on {anchor[1]}, not on a module"
            raise UsageError(message, f"{anchor[1]}({text})") from None
        raise UsageError(f"pass '{text}': {cause.rpartition(': ')[2]}") from None
