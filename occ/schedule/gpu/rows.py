"""Reductions whose terms several threads share: a row each, or a column each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from occ.ir import index
from occ.ir.graph import Compute
from occ.ir.index import Var
from occ.ir.patterns import estimate, extents, memory_order, shared_axes, varying
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Load, Scalar, Tensor
from occ.schedule.choices import Choices
from occ.schedule.gpu.products import size_of
from occ.schedule.gpu.runs import (
    THREADS,
    is_adjacent,
    main_load,
    possible_runs,
    power_of_two_from,
    take_run,
)
from occ.schedule.nest import Nest, Reduction
from occ.targets.gpus import GPU

_WIDTHS = tuple(1 << n for n in range(THREADS.bit_length()))
_COALESCED = 32  # threads whose loads make one request
_BUSY_THREADS = 512  # that keep a core's memory system busy
_LEAST_STEPS = 4  # for each thread, to repay combining their sums
_FIRST_OWN_LOOP = 1 << 16  # above the position of any variable of a graph's nodes


class Inliner:
    """Reads a kernel's maps as their payloads. Its reductions' results stay loads."""

    def __init__(self, stages: Sequence[Compute]) -> None:
        self._maps = {stage.result: stage for stage in stages if not stage.reduction}
        self._positions = count(_FIRST_OWN_LOOP)
        self.inlined = Rewriter(on_load=self._inline)

    def _inline(self, load: Load) -> Scalar:
        stage = self._maps.get(load.tensor)
        return self.inlined(stage.at(load.indices)) if stage else load

    def reduction(self, stage: Compute, total: Load) -> Reduction:
        """What gives that element of the stage, over loops of its own."""
        steps = [index.var(next(self._positions), extent) for extent in stage.reduction]
        old = (*stage.axes, *stage.reduction_axes)
        term = self.inlined(substitute(stage.body, old, (*total.indices, *steps)))
        assert stage.combiner
        return Reduction(memory_order(varying(steps), term), term, stage.combiner, total)


@dataclass(frozen=True)
class Rows:
    """Each row has some totals, and then `target = value` along its `inner` loops."""

    axes: tuple[Var, ...]
    reductions: tuple[Reduction, ...]
    inner: tuple[Var, ...]
    target: Load
    value: Scalar

    @staticmethod
    def of_nest(nest: Nest) -> "Rows":
        assert nest.reduction
        return Rows(nest.axes, (nest.reduction,), (), nest.target, nest.value)

    @staticmethod
    def of_stages(stages: Sequence[Compute]) -> "Rows | None":
        """None unless every reduction has one total for each row."""
        last, inliner, shared = stages[-1], Inliner(stages), shared_axes(stages)
        axes = varying([last.axes[axis] for axis in shared[-1]])
        reductions = []
        for stage, own in zip(stages, shared):
            if stage.reduction:
                if len(varying(stage.axes)) != len(own):
                    return None
                total = substitute(stage.result[stage.axes], [stage.axes[k] for k in own], axes)
                assert isinstance(total, Load)
                reductions.append(inliner.reduction(stage, total))
        target = last.result[last.axes]
        value = inliner.inlined(target)
        if last.reduction:  # its buffer holds no total yet
            reductions[-1] = inliner.reduction(last, value := _stand_in(target))
        inner = tuple(axis for axis in varying(last.axes) if axis not in axes)
        return Rows(tuple(axes), tuple(reductions), inner, target, value) if reductions else None

    @property
    def reads_along_rows(self) -> bool:
        return all(is_adjacent(main_load([x.term], x.axes), x.axes) for x in self.reductions)


def _stand_in(load: Load) -> Load:
    return Tensor(load.dtype, load.tensor.shape)[load.indices]


def _width(gpu: GPU, results: int, steps: int, least: int) -> int:
    """Threads for each result: enough to fill the GPU, while each has a few steps to take."""
    wanted = power_of_two_from(gpu.cores * _BUSY_THREADS // max(results, 1))
    least = min(least, power_of_two_from(steps))
    return min(max(min(wanted, power_of_two_from(steps // _LEAST_STEPS)), least), THREADS)


def choose_rows(choices: Choices, gpu: GPU, rows: Rows, results: int | None = None) -> None:
    first = rows.reductions[0]
    loops = [x.axes for x in rows.reductions] + [rows.inner] * bool(rows.inner)
    most = min(max(possible_runs(axes, 8)) for axes in loops)
    run = take_run(choices, "run", main_load([first.term], first.axes), first.axes, most)
    # Rows that share an operand, as a one-row product's columns do, go together to read it once.
    shares = bool(rows.axes) and any(
        rows.axes[-1] not in load.leaves and not load.leaves.isdisjoint(first.axes)
        for load in first.term.loads
    )
    allowed = possible_runs(rows.axes, 4)
    together = choices.take("together", allowed[-1] if shares and not rows.inner else 1, allowed)
    steps = max(estimate(size_of(axes)) for axes in loops) // run
    results = (results or estimate(size_of(rows.axes))) // together
    choices.take("width", _width(gpu, results, steps, _COALESCED), _WIDTHS)


def choose_columns(choices: Choices, gpu: GPU, nest: Nest, results: int | None = None) -> None:
    assert nest.reduction
    load = main_load([nest.reduction.term], nest.axes[-1:])
    run = take_run(choices, "run", load, nest.axes, 4)
    results = (results or estimate(index.product(extents(nest.axes)))) // run
    width = _width(gpu, results, estimate(nest.depth) // _LEAST_STEPS, 1)
    choices.take("width", min(width, THREADS // min(8, power_of_two_from(results))), _WIDTHS)
