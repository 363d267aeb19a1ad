"""Times a compiled model, from the call in Python to its return."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from occ.runtime.model import Model

_FEWEST_RUNS = 5


@dataclass(frozen=True)
class Timing:
    runs: int
    min_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    max_ms: float
    mean_ms: float
    runs_per_second: float


def time_model(
    model: Model, inputs: Mapping[str, np.ndarray], seconds: float, runs: int | None, warmup: int
) -> Timing:
    """Times exactly `runs` runs if that is given, or else as many as fill `seconds`."""
    context = model.context()

    def run() -> None:
        context.reset()  # so that each run does the same work
        context.run(inputs)

    for _ in range(warmup):
        run()
    marks = [time.perf_counter()]
    deadline = marks[0] + (0 if runs else seconds)
    while len(marks) <= (runs or _FEWEST_RUNS) or marks[-1] < deadline:
        run()
        marks.append(time.perf_counter())
    times = np.diff(marks) * 1e3
    least, p50, p90, p99, most = np.percentile(times, [0, 50, 90, 99, 100]).tolist()
    mean = float(times.mean())
    return Timing(len(times), least, p50, p90, p99, most, mean, 1e3 / mean)
