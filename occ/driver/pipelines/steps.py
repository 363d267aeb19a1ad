"""One entry of a pipeline: a pass that is written in Python, or upstream MLIR's."""

import difflib
import inspect
import re
import types
import typing
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from occ.driver.pipelines.passes import (
    blaming_pass,
    is_users,
    load_pass,
    names_a_file,
    options_of,
    our_passes,
)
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
    file: Path | None = None  # of a pass that is named by its path

    @property
    def is_python(self) -> bool:
        return self.name in our_passes() or is_users(self.name)

    def found_in(self, folder: Path | None) -> "Step":
        return (
            replace(self, file=folder / self.name) if folder and names_a_file(self.name) else self
        )

    def __str__(self) -> str:
        """The step as MLIR's pass manager and `--passes` spell it."""
        options = " ".join(f"{key}={_spelt(value)}" for key, value in self.options)
        return f"{self.name}{{{options}}}" if options else self.name


def check_steps(steps: Sequence[Step], origin: str) -> None:
    """Refuses unknown passes and options before any work is done."""
    for step in steps:
        try:
            if step.is_python:
                _check_options(step)
            else:
                _check_upstream(str(step))
        except UsageError as error:
            raise UsageError(f"{origin}: {error.message}", error.hint) from None


def run_steps(steps: Sequence[Step], program: Program) -> None:
    """Runs one pass that is written in Python, or any number of upstream's."""
    if steps[0].is_python:
        [step] = steps
        options = {key.replace("-", "_"): value for key, value in step.options}
        function = load_pass(step.name, step.file)
        with blaming_pass(step.name) if is_users(step.name) else nullcontext():
            function(program, **options)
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
    match = re.fullmatch(r"([^{(]+?)\s*\{(.*)\}", text, re.DOTALL)
    if not match or not Step(match[1]).is_python:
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


def _check_options(step: Step) -> None:
    known = options_of(load_pass(step.name, step.file))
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
