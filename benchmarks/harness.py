"""What the benchmarks share: compiling, timing engines side by side, and printing tables."""

import argparse
import math
import multiprocessing
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import Arrays, Engine

MODELS = Path(__file__).parents[1] / "build" / "models"
_TURN_SECONDS = 0.1
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024

# NumPy's idle BLAS threads would spin beside the engines'.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class Failure(Exception):
    """A case could not be measured, or its outputs were wrong."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # of the largest process


@dataclass(frozen=True)
class Result:
    outputs: list[np.ndarray]
    seconds: np.ndarray  # of one run, in each round

    @property
    def milliseconds(self) -> float:
        return float(np.median(self.seconds)) * 1e3

    def speedup_over(self, other: "Result") -> float:
        """Rounds are compared one with one, since a machine's speed drifts between them."""
        return float(np.median(other.seconds / self.seconds))

    def checked_against(self, other: "Result", limit: float) -> float:
        """The error: the largest deviation, over the largest magnitude in the other's output."""
        from occ.analysis.compare import compare

        pairs = zip(self.outputs, other.outputs, strict=True)
        errors = [compare("", got, want, None).error for got, want in pairs]
        if not (error := float(np.max(errors))) <= limit:
            raise Failure(f"the error is {error:.0e}, and the limit {limit:.0e}")
        return error


class Table:
    """A Markdown table, printed as its rows are measured. The first column names the case."""

    def __init__(self, *header: str) -> None:
        self.failed = False
        self.add(*header)
        self.add("---", *["---:"] * (len(header) - 1))

    def add(self, *cells: object) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    @contextmanager
    def case(self, name: str) -> Iterator[Path]:
        """Gives a case a scratch folder, and a row that says so if it fails."""
        try:
            with tempfile.TemporaryDirectory(prefix="occ-benchmark-") as folder:
                yield Path(folder)
        except Failure as failure:
            self.failed = True
            self.add(name, f"failed: {failure}")


def parser(description: str | None, rounds: int, threads: bool = True) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--rounds", type=_positive, default=rounds, help=f"default: {rounds}")
    if threads:
        result.add_argument("--threads", type=_positive, default=2, help="default: 2")
    return result


def add_models(to: argparse.ArgumentParser, defaults: Sequence[str]) -> None:
    to.add_argument("names", nargs="*", default=defaults, help=f"default: {' '.join(defaults)}")
    to.add_argument("--models", type=Path, default=MODELS, help="default: build/models")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def find_model(folder: Path, name: str) -> tuple[Path, Arrays]:
    model, inputs = folder / f"{name}.onnx", folder / f"{name}.npz"
    if not (model.is_file() and inputs.is_file()):
        raise Failure(f"not in {folder}; try `python -m benchmarks.models {name}`")
    return model, dict(np.load(inputs))


def cost_of(*command: str | Path) -> Cost:
    # A child's peak starts from its parent's size, so it is measured from a fresh, small process.
    return in_fresh_process(_cost_of, command)


def _cost_of(command: Sequence[str | Path]) -> Cost:
    start = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if finished.returncode:
        raise Failure(" ".join(finished.stderr.split())[:300] or f"status {finished.returncode}")
    return Cost(seconds, peak_bytes(resource.RUSAGE_CHILDREN))


def peak_bytes(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * _RSS_UNIT


def compile_model(model: Path, library: Path, fixed: Arrays, *flags: str) -> Cost:
    """Runs `occ compile`, with the shapes of the `fixed` inputs."""
    command = sys.executable, "-m", "occ", "compile", model, "-o", library
    return cost_of(*command, *shape_flags(fixed), *flags)


def shape_flags(inputs: Arrays) -> list[str]:
    return [f"--shape={name}={array.shape}" for name, array in inputs.items()]


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Worker:
    """An engine in a process of its own, stopped between turns so that its threads cannot spin."""

    def __init__(self, engine: Engine, inputs: Arrays, stack: ExitStack) -> None:
        context = multiprocessing.get_context("spawn")
        self._name = engine.name
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_take_turns, args=(theirs, engine, inputs))
        self._process.start()
        stack.callback(self._process.join)
        stack.callback(self._process.kill)
        theirs.close()
        self.outputs: list[np.ndarray] = self._reply()

    def turn(self, seconds: float = _TURN_SECONDS) -> np.ndarray:
        """The time of each run in about that many seconds."""
        self.resume()
        self._pipe.send(seconds)
        return self._reply()

    def keep_busy(self) -> None:
        """From now on it runs the model whenever it is not paused."""
        self._pipe.send(math.inf)

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def _reply(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise Failure(f"{self._name} could not run the model") from None
        self.pause()
        return reply

    def _signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)


def _take_turns(pipe: Connection, engine: Engine, inputs: Arrays) -> None:
    run = engine.load(inputs)
    pipe.send([np.array(output) for output in run(inputs)])
    while True:
        seconds = pipe.recv()
        run(inputs)  # untimed: the last engine's data fills the caches
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < seconds:
            run(inputs)
            marks.append(time.perf_counter())
        pipe.send(np.diff(marks))


def race(engines: Sequence[Engine], inputs: Arrays, rounds: int) -> list[Result]:
    """Gives each engine one short turn in every round."""
    with ExitStack() as stack:
        workers = [Worker(engine, inputs, stack) for engine in engines]
        times = np.array([[np.median(worker.turn()) for worker in workers] for _ in range(rounds)])
    return [Result(worker.outputs, column) for worker, column in zip(workers, times.T)]


def machine() -> str:
    return in_fresh_process(_machine)  # or LLVM's size would count towards every child's peak


def _machine() -> str:
    from occ.targets import TargetArch

    return TargetArch.detect_host().name


def summarise(speedups: Sequence[float]) -> None:
    if speedups:
        print(f"\nGeomean {statistics.geometric_mean(speedups):.2f}, worst {min(speedups):.2f}.")


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f}"
