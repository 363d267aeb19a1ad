"""The values of a MIL program. Each knows the operation that makes it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from occ.targets import neural_engine

Shape = tuple[int, ...]
INPUT, WEIGHT, NUMBER = "input", "weight", "number"  # kinds of value that no operation makes


class Ineligible(Exception):
    """Its text says why a node cannot run on the Neural Engine."""


@dataclass(frozen=True, eq=False)
class Value:
    """It holds float16, unless `is_bool`. An argument is a value, or else a constant parameter."""

    op: str
    shape: Shape
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_bool: bool = False

    def __post_init__(self) -> None:
        if len(self.shape) > neural_engine.MAX_RANK:
            raise Ineligible(f"it has over {neural_engine.MAX_RANK} axes")
        if max(self.shape[-2:], default=1) > neural_engine.MAX_WIDTH:
            raise Ineligible(f"it is over {neural_engine.MAX_WIDTH:,} wide")
        if max(self.shape, default=1) > neural_engine.MAX_CHANNELS:
            raise Ineligible(f"it has over {neural_engine.MAX_CHANNELS:,} channels")

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    @property
    def operands(self) -> list[Value]:
        listed = (x if isinstance(x, tuple) else (x,) for x in self.arguments.values())
        return [x for each in listed for x in each if isinstance(x, Value)]

    @property
    def number(self) -> float | None:
        return self["value"] if self.op == NUMBER else None


def make(op: str, shape: Sequence[int], /, **arguments: Any) -> Value:
    return Value(op, tuple(shape), arguments)


def number(value: float) -> Value:
    return make(NUMBER, (), value=value)


def weight(shape: Sequence[int], load: Callable[[], np.ndarray]) -> Value:
    return make(WEIGHT, shape, load=load)


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    if x.shape == tuple(shape):
        return x
    if x.op == "reshape":
        return reshaped(x["x"], shape)
    if x.op == WEIGHT:
        return weight(shape, lambda: x["load"]().reshape(shape))
    return make("reshape", shape, x=x, shape=list(shape))


def transposed(x: Value, order: Sequence[int]) -> Value:
    shape, moved = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] > 1]
    if moved == sorted(moved):
        return reshaped(x, shape)
    if x.op == WEIGHT:
        return weight(shape, lambda: x["load"]().transpose(order))
    return make("transpose", shape, x=x, perm=list(order))


def sliced(x: Value, ranges: Sequence[range]) -> Value:
    if (shape := tuple(map(len, ranges))) == x.shape:
        return x
    if x.op == WEIGHT:
        return weight(shape, lambda: x["load"]()[np.ix_(*ranges)])
    begin, end, stride = map(list, zip(*((each[0], each[-1] + 1, each.step) for each in ranges)))
    return make("slice_by_index", shape, x=x, begin=begin, end=end, stride=stride)


def spread(x: Value, shape: Sequence[int]) -> Value:
    """Broadcast, in memory."""
    if x.op == NUMBER:
        return weight(shape, lambda: np.full(shape, x.number, np.float32))
    if math.prod(x.shape) == math.prod(shape):
        return reshaped(x, shape)
    return make("tile", shape, x=x, reps=[size // own for size, own in zip(shape, x.shape)])
