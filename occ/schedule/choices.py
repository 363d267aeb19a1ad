"""Fills in a schedule, and checks what a pass or a user has put in it already."""

import json
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from occ.ir.graph import Schedule
from occ.targets import TargetArch

T = TypeVar("T", int, bool, str)

POSITIVE, NATURAL = range(1, 1 << 31), range(1 << 31)


class ImpossibleSchedule(Exception):
    """Holds the cause. Whoever catches it knows which kernel it concerns."""


class Choices:
    """Each `take` settles one field: as it was given, or else as the cost model would have it."""

    def __init__(self, given: Schedule) -> None:
        self.given = dict(given)
        self._taken: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        return self._taken[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._taken[name] = value

    def drop(self, name: str) -> None:
        """Lets go of a field that another choice has made pointless."""
        self.given.pop(name, None)

    def take(self, name: str, best: T, allowed: Collection[T], note: str = "") -> T:
        value = self._taken[name] = self.given.get(name, best)
        if not _is_among(value, best, allowed):
            raise self.refusal(name, f"it must be {_spelt(allowed or [best])}{note}")
        return value

    def take_flag(self, name: str, best: bool) -> bool:
        return self.take(name, best, (False, True))

    def take_each(
        self, name: str, best: Sequence[int], allowed: Sequence[Collection[int]]
    ) -> tuple[int, ...]:
        """A list of numbers, each with its own limits."""
        values = self.take_list(name, best)
        for position, (value, usual, limits) in enumerate(zip(values, best, allowed)):
            if not _is_among(value, usual, limits):
                raise self.refusal(name, f"number {position + 1} must be {_spelt(limits)}")
        return values

    def take_tile(
        self, target: TargetArch, lanes: int, best: tuple[int, int], most_rows: int
    ) -> tuple[int, int]:
        """The rows and columns of a block of accumulators."""
        registers = target.vector_registers
        limits = range(1, min(most_rows, registers) + 1), range(lanes, registers * lanes + 1, lanes)
        rows, columns = self.take_each("tile", best, limits)
        if (needed := rows * columns // lanes) > registers:
            cause = f"it takes {needed} vector registers, and {target.name} has {registers}"
            raise self.refusal("tile", cause)
        return rows, columns

    def take_list(self, name: str, best: Sequence[Any]) -> tuple[Any, ...]:
        values = self._taken[name] = self.given.get(name, tuple(best))
        if not isinstance(values, tuple) or len(values) != len(best):
            raise self.refusal(name, f"it must be a list of {len(best)}")
        return values

    def refusal(self, name: str, cause: str) -> ImpossibleSchedule:
        return ImpossibleSchedule(f"{name} = {json.dumps(self._taken[name])}: {cause}")

    def schedule(self) -> dict[str, Any]:
        if unknown := sorted(self.given.keys() - self._taken.keys()):
            known = ", ".join(sorted(self._taken)) or "none"
            raise ImpossibleSchedule(f"'{unknown[0]}' means nothing here; the fields are: {known}")
        return self._taken


def _is_among(value: Any, best: T, allowed: Collection[T]) -> bool:
    return type(value) is type(best) and (value == best or value in allowed)


def _spelt(allowed: Collection[Any]) -> str:
    if isinstance(allowed, range) and len(allowed) > 2:
        multiple = f"a multiple of {allowed.step} " if allowed.step > 1 else ""
        return f"{multiple}from {allowed[0]} to {allowed[-1]}"
    return " or ".join(map(json.dumps, allowed))
