"""Loads a model that is given as several entries."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from occ.abi.signature import STARTER
from occ.errors import UsageError
from occ.frontends.common.entries import joined
from occ.frontends.common.protocol import Choices, Frontend
from occ.frontends.detection import detect, framework_of, open_source
from occ.ir.program import MODEL, Program
from occ.targets import TargetArch


def translate_entries(sources: Mapping[str, Any], target: TargetArch, choices: Choices) -> Program:
    """Each is a source, or a pair of one and its examples. The shapes may be by entry too."""
    if not sources or not all(isinstance(name, str) and name for name in sources):
        raise UsageError("each entry needs a name", '{"encode": (encoder, examples), ...}')
    if choices.examples is not None or choices.dims or choices.state:
        raise UsageError("entries take their own examples and shapes, and no dims or state")
    by_entry = _shapes_by_entry(sources, choices.shapes)
    groups: dict[type[Frontend], dict[str, tuple[Any, Choices]]] = {}
    for name, given in sources.items():
        source, examples = _parts(given)
        if examples is not None and not framework_of(source, examples):
            raise UsageError(f"entry '{name}' is no function, so it takes no examples", "shapes=")
        own = replace(choices, shapes=by_entry.get(name, {}), examples=examples)
        frontend, source = detect(open_source(source), own)
        if frontend.kind != MODEL:
            raise UsageError(f"entry '{name}' is a GPU program")
        groups.setdefault(type(frontend), {})[name] = source, own
    programs: dict[str, Program] = {}
    for kind, entries in groups.items():
        programs.update(kind().translate_together(entries, target))
    return joined({name: programs[name] for name in (*sources, STARTER) if name in programs})


def _shapes_by_entry(sources: Mapping[str, Any], shapes: Mapping[str, Any]) -> Mapping[str, Any]:
    if all(name in sources and isinstance(own, Mapping) for name, own in shapes.items()):
        return shapes
    own = {
        entry: {x: shape for x, shape in shapes.items() if x.partition(".")[0] in _arguments(given)}
        for entry, given in sources.items()
    }
    if unknown := [name for name in shapes if not any(name in each for each in own.values())]:
        raise UsageError(
            f"no entry is a function with an argument '{unknown[0]}'",
            'shapes for each entry: {"decode": {"ids": (1, "length")}}',
        )
    return own


def _arguments(given: Any) -> Collection[str]:
    source, examples = _parts(given)
    if isinstance(examples, Mapping):
        return examples.keys()
    return (
        inspect.signature(getattr(source, "forward", source)).parameters if callable(source) else ()
    )


def _parts(given: Any) -> tuple[Any, Any]:
    return given if isinstance(given, tuple) and len(given) == 2 else (given, None)
