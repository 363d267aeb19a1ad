"""What a compile says about itself as it goes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Began:
    stage: str
    step: str | None = None


@dataclass(frozen=True)
class Finished:
    stage: str
    step: str | None
    seconds: float


@dataclass(frozen=True)
class Dumped:
    path: Path


Event = Began | Finished | Dumped
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    pass


@contextmanager
def reported(listener: Listener, stage: str, step: str | None = None) -> Iterator[None]:
    listener(Began(stage, step))
    start = time.perf_counter()
    yield
    listener(Finished(stage, step, time.perf_counter() - start))
