"""Weights: the arrays that the IR names but does not hold."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from occ.errors import OccError

ALIGNMENT = 64
MIN_NARROW_ELEMENTS = 4096  # a smaller weight is widened: that costs less than decoding it


@dataclass(frozen=True, eq=False)
class _Redirected:
    load: Callable[[], np.ndarray]
    origin: object

    def __call__(self) -> np.ndarray:
        return self.load()


@dataclass(frozen=True, eq=False)
class Weight:
    """An array that is read, or computed from others, only when someone asks for it."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    limits: Callable[[], tuple[int, int]] | None = None  # a way to `range` that needs no `load`

    @staticmethod
    def of(name: str, array: np.ndarray) -> "Weight":
        return Weight(name, array.dtype, array.shape, lambda: array)

    def redirect(self, load: Callable[[], np.ndarray]) -> None:
        """Switches to a cheaper way to the same values, such as a file that now holds them."""
        object.__setattr__(self, "load", _Redirected(load, self.origin))

    @property
    def origin(self) -> object:
        """Is the same for copies under other names, whichever of them have been redirected."""
        return self.load.origin if isinstance(self.load, _Redirected) else self.load

    @cached_property
    def range(self) -> tuple[int, int]:
        """Bounds on the elements, which must be integers. It includes 0."""
        if self.limits:
            return self.limits()
        array = self.load()
        return int(array.min(initial=0)), int(array.max(initial=0))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def section_offsets(weights: Iterable[Weight]) -> list[int]:
    """Where each weight starts in a library's weight section, and last the section's size."""
    offsets = [0]
    for weight in weights:
        offsets.append(offsets[-1] + aligned(weight.nbytes))
    return offsets


def segment_starts(weights: Iterable[Weight], limit: int = 1 << 28) -> list[int]:
    """Cuts the section between weights, since a GPU may refuse one large allocation."""
    starts, offsets = [0], section_offsets(weights)
    for start, end in pairwise(offsets):
        if end - starts[-1] > limit and start > starts[-1]:
            starts.append(start)
    return [*starts, offsets[-1]]


def weight_bytes(weight: Weight) -> memoryview:
    """Loads a weight, as the dense bytes that compiled code reads."""
    data = np.ascontiguousarray(weight.load()).reshape(-1).view(np.uint8)
    if data.size != weight.nbytes:
        raise OccError(f"weight '{weight.name}' has {data.size} bytes, not {weight.nbytes}")
    return data.data
