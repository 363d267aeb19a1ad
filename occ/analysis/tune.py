"""Searches for quicker schedules by timing them.

A kernel's time depends on what the others leave in the caches. So each round builds the whole model
with counters, with a new candidate in every kernel, and runs it in turn with the best so far.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from occ.analysis.arrays import Arrays
from occ.backend.cache import Cache
from occ.backend.jit import JITModel
from occ.codegen.common.work import shape_of, with_sizes
from occ.codegen.cpu.counters import COUNTERS
from occ.driver.loading import Loaded
from occ.driver.lowering import lower
from occ.driver.pipelines.pipeline import Position
from occ.driver.pipelines.steps import run_steps
from occ.errors import UsageError
from occ.ir.graph import Constant, Kernel, Schedule
from occ.schedule.kernels import ScheduleError, schedules_of
from occ.schedule.neighbours import neighbours
from occ.schedule.tuned import Tuned, Tuning, digest_of

_LEAST_SHARE = 0.003  # of the model's time, for a kernel to be worth its compiles
_LEAST_GAIN = 0.02  # of a kernel's time
_LEAST_TOTAL_GAIN = 0.005
_PAIRS, _ROUND_SECONDS, _FINAL_PAIRS = 5, 0.6, 15
_TIMES = COUNTERS.index("nanoseconds")


@dataclass(frozen=True)
class Outcome:
    tuning: Tuning
    rounds: int
    speedup: float  # of the whole model, as it is shipped


@dataclass
class _Search:
    """Of one kernel. `changes` are the best so far."""

    node: Kernel
    changes: list[Schedule]
    tried: set[str] = field(default_factory=set)
    promising: list[Schedule] | None = None  # has won once, and must win again

    def next_changes(self, schedules: Callable[..., Sequence[Schedule]]) -> list[Schedule] | None:
        if self.promising:
            return self.promising
        chosen = schedules(self.node, self.changes)
        self.tried.add(repr(chosen))
        steps = [(*x, part) for part, own in enumerate(chosen) for x in neighbours(own)]
        for _, name, value, part in sorted(steps, key=lambda step: step[0]):
            changes = [{**x, name: value} if k == part else x for k, x in enumerate(self.changes)]
            if (step := repr((part, name, value))) in self.tried:
                continue
            self.tried.add(step)
            try:
                found = repr(schedules(self.node, changes))
            except ScheduleError:
                continue
            if found not in self.tried:
                self.tried.add(found)
                return changes
        return None

    def judge(self, changes: list[Schedule], has_won: bool) -> None:
        if has_won and self.promising:
            self.changes = changes
        self.promising = changes if has_won and not self.promising else None


class Tuner:
    def __init__(self, loaded: Loaded, threads: int | None) -> None:
        program, self._threads = loaded.program, threads
        steps = [] if loaded.position.stage else loaded.pipeline.stages[0].steps
        names = [step.name for step in steps]
        if (
            "choose-schedules" not in names[loaded.position.steps :]
            or len(program.signature.by_entry()) > 1
        ):
            raise UsageError(
                "occ tunes a model of one entry, for a CPU, whose schedules are yet to be chosen"
            )
        end = names.index("choose-schedules", loaded.position.steps)
        for step in steps[loaded.position.steps : end]:
            run_steps([step], program)
        self._loaded = replace(loaded, position=Position(0, end))
        for node in program.graph.walk():
            if isinstance(node, Constant):  # or each round would pack it again
                node.weight.redirect(cache(node.weight.load))
        kernels = (node for node in program.graph.walk() if isinstance(node, Kernel))
        self._searches = {
            digest_of(node): _Search(node, [{}] * (1 + len(node.stages))) for node in kernels
        }

    def run(self, inputs: Arrays, seconds: float, report: Callable[[int, float], None]) -> Outcome:
        """`report` hears of each round, and of the speedup of the kernels so far."""
        start, target = time.perf_counter(), self._loaded.program.target
        best, rounds, gains = self._timer({}, inputs), 0, dict[str, float]()
        first = _medians([best() for _ in range(_PAIRS)])
        total = sum(first.values())
        active = {k: x for k, x in self._searches.items() if first.get(k, 0) > _LEAST_SHARE * total}
        # The first build stands for a round, and the last comparison for two.
        longest = 2 * (time.perf_counter() - start)
        while (began := time.perf_counter()) + 3 * longest < start + seconds or not rounds:
            found = {
                k: x.next_changes(lambda node, changes: schedules_of(node, target, changes))
                for k, x in active.items()
            }
            if not (tried := {k: changes for k, changes in found.items() if changes}):
                break
            pairs = list(_in_turn(best, self._timer(tried, inputs), _PAIRS, _ROUND_SECONDS))
            before = {k: x.changes for k, x in active.items()}
            for digest, changes in tried.items():
                ratios = [new[digest] / max(old[digest], 1) for old, new in pairs]
                active[digest].judge(changes, _is_quicker(ratios, _LEAST_GAIN))
                if active[digest].changes is not before[digest]:
                    gains[digest] = gains.get(digest, 1) * float(np.median(ratios))
            if any(x.changes is not before[k] for k, x in active.items()):
                best = self._timer({}, inputs)
            rounds, longest = rounds + 1, time.perf_counter() - began
            report(rounds, total / sum(x * gains.get(k, 1) for k, x in first.items()))
        return self._confirmed(inputs, rounds)

    def _confirmed(self, inputs: Arrays, rounds: int) -> Outcome:
        """It keeps nothing unless the whole model is quicker."""
        signature, tuning = self._loaded.program.signature, self._tuning({})

        def described(node: Kernel, tuned: Tuned) -> Tuned:
            shape = with_sizes(shape_of(node, signature.symbols), signature.sizes_in(inputs))
            return replace(tuned, about=f"{node.name}: {shape}")

        kernels = {k: described(self._searches[k].node, x) for k, x in tuning.kernels.items()}
        tuning = replace(tuning, kernels=kernels)
        plain = Tuning(tuning.target)
        if not tuning.kernels:
            return Outcome(plain, rounds, 1)
        a, b = (_whole_timer(self._build(x, None), inputs) for x in (plain, tuning))
        ratios = [new / old for old, new in _in_turn(a, b, _FINAL_PAIRS, 2 * _ROUND_SECONDS)]
        speedup = 1 / float(np.median(ratios))
        is_kept = speedup > 1 + _LEAST_TOTAL_GAIN
        return Outcome(tuning, rounds, speedup) if is_kept else Outcome(plain, rounds, 1)

    def _tuning(self, tried: Mapping[str, Sequence[Schedule]]) -> Tuning:
        changes = {k: x.changes for k, x in self._searches.items()} | dict(tried)
        kernels = {digest: Tuned("", each) for digest, each in changes.items() if any(each)}
        return Tuning(self._loaded.program.target.spelling, kernels)

    def _build(self, tuning: Tuning, sites: list | None) -> JITModel:
        program = self._loaded.program.copy_for(self._loaded.program.target)
        program.tuning, program.sites = tuning, sites
        return JITModel.of(
            lower(replace(self._loaded, program=program), Cache()), self._threads, Cache()
        )

    def _timer(
        self, tried: Mapping[str, Sequence[Schedule]], inputs: Arrays
    ) -> Callable[[], dict[str, float]]:
        """Each call runs the model, and gives each kernel's nanoseconds."""
        context = self._build(self._tuning(tried), sites := list[Any]()).context()
        digests = {search.node.name: digest for digest, search in self._searches.items()}

        def run() -> dict[str, float]:
            context.reset()
            times = dict.fromkeys(self._searches, 0.0)
            for (name, *_), row in zip(sites, context.run(inputs)["occ.counters"]):
                times[digests.get(name, "")] = times.get(digests.get(name, ""), 0) + row[_TIMES]
            return times

        return run


def _whole_timer(model: JITModel, inputs: Arrays) -> Callable[[], float]:
    context = model.context()

    def run() -> float:
        context.reset()
        start = time.perf_counter()
        context.run(inputs)
        return time.perf_counter() - start

    return run


def _in_turn(a: Callable, b: Callable, least: int, seconds: float) -> Iterator[tuple[Any, Any]]:
    """A turn's first runs only warm the caches, while the other model's threads stop spinning."""

    def turn(run: Callable) -> Any:
        warm = time.perf_counter() + 0.003
        while run() is not None and time.perf_counter() < warm:
            pass
        return run()

    end, count = time.perf_counter() + seconds, 0
    while (count := count + 1) <= least or time.perf_counter() < end:
        yield turn(a), turn(b)


def _medians(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: float(np.median([run[key] for run in runs])) for key in runs[0]}


def _is_quicker(ratios: Sequence[float], gain: float) -> bool:
    return bool(np.median(ratios) < 1 - gain and np.quantile(ratios, 0.7) < 1)
