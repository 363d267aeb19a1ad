"""Times models that have more threads than cores, or that share the cores with other processes.

The fair time is the time alone, stretched by the number of running threads over the number of
cores. Times are means, so that a rare long stall counts. Run this under the ordinary scheduler:
real-time processes do not share a core.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import harness
from benchmarks.engines import OCC, Arrays, Engine, Run
from benchmarks.harness import Worker
from occ.analysis.roofline import usable_threads

_TURN_SECONDS = 0.5  # many of the scheduler's time slices
_EXCESS = 4


@dataclass(frozen=True)
class Spinner(Engine):
    """A neighbour that keeps one core busy."""

    def load(self, examples: Arrays) -> Run:
        return lambda _: [np.array(sum(range(100_000)))]


def time_beside(subject: Worker, neighbours: Sequence[Worker]) -> float:
    """The neighbours are busy from before the subject's turn until after it."""
    for neighbour in neighbours:
        neighbour.resume()
    times = subject.turn(_TURN_SECONDS)
    for neighbour in neighbours:
        neighbour.pause()
    return float(times.mean())


def main() -> int:
    parser = harness.parser(__doc__, rounds=7, threads=False)
    harness.add_models(parser, ["mobilenetv2", "minilm"])
    options, cores = parser.parse_args(), usable_threads(None)

    print(f"{harness.machine()}, cores: {cores}\n")
    table = harness.Table("model", "case", "ms", "fair ms", "times fair")
    for name in options.names:
        with table.case(name) as folder, ExitStack() as stack:
            source, inputs = harness.find_model(options.models, name)
            harness.compile_model(source, library := folder / "model.so", inputs, "--no-dumps")
            engine = Engine(OCC, library, cores)
            model, twin = (Worker(engine, inputs, stack) for _ in range(2))
            crowded = Worker(replace(engine, threads=_EXCESS * cores), inputs, stack)
            spinners = [Worker(Spinner("spinner", folder, 1), {}, stack) for _ in range(cores)]
            for neighbour in (twin, *spinners):
                neighbour.keep_busy()
            # Each case's subject, its neighbours, and how many threads those have.
            cases: dict[str, tuple[Worker, list[Worker], int]] = {
                "alone": (model, [], 0),
                f"{_EXCESS * cores} threads": (crowded, [], 0),
                "one busy process": (model, spinners[:1], 1),
                "a busy process for each core": (model, spinners, cores),
                "the same model in another process": (model, [twin], cores),
            }
            times = np.array(
                [[time_beside(*case[:2]) for case in cases.values()] for _ in range(options.rounds)]
            )
            for (case, (*_, rivals)), seconds in zip(cases.items(), times.T):
                fair = times[:, 0] * (cores + rivals) / cores
                medians = (f"{np.median(column) * 1e3:.2f}" for column in (seconds, fair))
                table.add(name, case, *medians, f"{np.median(seconds / fair):.2f}")
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
