"""Nested arguments and results, and the names that their tensors get."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.private import pytree
from occ.frontends.pytorch.snapshot import Snapshot
from occ.runtime.tensors import is_tensor


class _Leaf(Enum):
    TENSOR = 0


TENSOR = _Leaf.TENSOR  # marks a leaf that the compiled model takes or returns
_PLAIN = (bool, int, float, str, type(None))


class Fixed:
    """An object among the arguments, whose contents tracing has made constant."""

    def __init__(self, value: Any) -> None:
        self.value, self.snapshot = value, Snapshot(value, with_tensors=True)
        self.is_written = self._has_been_passed = False

    def check(self, given: Any, name: str) -> None:
        what = f"argument '{name}' is a {type(self.value).__name__}"
        hint = "pass tensors in and return them, or use torch.compile"
        if self.snapshot.has_changed() or (given is not self.value and given != self.value):
            raise OccError(f"{what} that was compiled in as it then was, and cannot change", hint)
        if self.is_written and self._has_been_passed:
            raise OccError(f"{what} that the last call should have updated, but could not", hint)
        self._has_been_passed = True


class Kept(Fixed):
    """A copy of a cache among the arguments. It is state, so a caller need not pass it."""

    def __init__(self, value: Any) -> None:
        self.value, self.is_written = value, False

    def check(self, given: Any, name: str) -> None:
        """Whatever is given is left alone."""


def argument_leaf(leaf: Any) -> Any:
    return TENSOR if is_tensor(leaf) else leaf if isinstance(leaf, _PLAIN) else Fixed(leaf)


@dataclass(frozen=True)
class Nest:
    """One tree. Each of its leaves is `TENSOR`, or a value that tracing has made constant."""

    spec: pytree.TreeSpec
    leaves: Sequence[Any]

    def names(self, root: str) -> list[str]:
        """The path to each tensor, joined by dots."""
        paths = zip(_paths(self.spec), self.leaves)
        return [".".join((root, *path)) for path, leaf in paths if leaf is TENSOR]

    def result_names(self) -> list[str]:
        """A dict's keys and a named tuple's fields need no prefix."""
        names = self.names("output")
        return [name.removeprefix("output.") for name in names] if _keys(self.spec) else names

    def filled(self, tensors: Iterator[Any]) -> Any:
        leaves = (x.value if isinstance(x, Fixed) else x for x in self.leaves)
        return self.spec.unflatten([next(tensors) if x is TENSOR else x for x in leaves])

    def tensors(self, tree: Any, name: str) -> list[Any]:
        try:
            given = self.spec.flatten_up_to(tree)
        except (TypeError, ValueError) as error:
            raise OccError(f"argument '{name}' is not nested as its example was: {error}") from None
        for value, leaf in zip(given, self.leaves):
            if isinstance(leaf, Fixed):
                leaf.check(value, name)
            elif leaf is not TENSOR and (type(value), repr(value)) != (type(leaf), repr(leaf)):
                raise OccError(f"argument '{name}' was compiled as {leaf!r}, and cannot change")
        return [value for value, leaf in zip(given, self.leaves) if leaf is TENSOR]


@dataclass(frozen=True)
class Arguments:
    """A function's arguments by name. The first `positional` of them were passed in order."""

    nests: Mapping[str, Nest]
    positional: int

    @property
    def names(self) -> list[str]:
        return [path for name, nest in self.nests.items() for path in nest.names(name)]

    def filled(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        remaining = iter(tensors)
        values = [(name, nest.filled(remaining)) for name, nest in self.nests.items()]
        return [value for _, value in values[: self.positional]], dict(values[self.positional :])

    @contextmanager
    def undoing_writes(self) -> Iterator[None]:
        """Lists and dicts need none of this, since `filled` makes new ones."""
        objects = [x for nest in self.nests.values() for x in nest.leaves if isinstance(x, Fixed)]
        before = [Snapshot(x.value) for x in objects]
        try:
            yield
        finally:
            for x, snapshot in zip(objects, before):
                x.is_written |= snapshot.has_changed()
            for snapshot in before:
                snapshot.restore()

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """An argument that holds no tensor may be left out."""
        given = dict(zip(self.nests, args)) | dict(kwargs)
        needed = {name for name, nest in self.nests.items() if nest.names(name)}
        if len(given) < len(args) + len(kwargs) or not needed <= given.keys() <= self.nests.keys():
            keywords = "".join(f" and '{name}'" for name in kwargs)
            raise OccError(
                f"the model takes ({', '.join(self.nests)}), "
                f"but was given {len(args)} argument(s) in order{keywords}"
            )
        present = [(name, nest) for name, nest in self.nests.items() if name in given]
        return [tensor for name, nest in present for tensor in nest.tensors(given[name], name)]

    def shapes(self, examples: Any) -> dict[str, Sequence[int]]:
        return dict(zip(self.names, map(np.shape, self.flatten(*split_examples(examples)))))


def split_examples(examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(examples, Mapping):
        return (), dict(examples)
    return tuple(examples) if type(examples) in (tuple, list) else (examples,), {}


def _keys(spec: pytree.TreeSpec) -> Sequence[Any] | None:
    """Dicts list their keys, named tuples their fields, and dataclasses two lists of fields."""
    keys = getattr(spec.context, "_fields", spec.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]
    return keys if isinstance(keys, list | tuple) and len(keys) == spec.num_children else None


def _paths(spec: pytree.TreeSpec) -> Iterator[tuple[str, ...]]:
    if spec.is_leaf():
        yield ()
    for key, child in zip(_keys(spec) or range(spec.num_children), spec.children()):
        yield from ((str(key), *path) for path in _paths(child))
