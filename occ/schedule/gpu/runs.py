"""Runs: the neighbouring steps of a loop that one thread takes, so that its loads can be wide."""

from collections.abc import Sequence

from occ.ir import index
from occ.ir.index import Dim, Var
from occ.ir.patterns import estimate
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar
from occ.schedule.choices import Choices
from occ.targets.gpus import WIDEST_ACCESS

THREADS = 256  # of a workgroup, unless its schedule's tiles settle that
_RUNS = (1, 2, 4, 8, 16)


def _elements_of(load: Load, axis: Var, run: int) -> int:
    """How many elements an aligned run reads, or 0 unless they lie side by side."""
    first = index.symbol("%run") * run
    offsets = [Rewriter([(axis, first + step)]).dim(load.offset) for step in range(run)]
    distances = {offset - offsets[0] for offset in offsets}
    return len(distances) if distances == set(range(len(distances))) else 0


def main_load(scalars: Sequence[Scalar], axes: Sequence[Var]) -> Load | None:
    """Of the loads that vary along any of the axes, that of the most memory."""
    loads = [load for x in scalars for load in x.loads if not load.leaves.isdisjoint(axes)]
    return max(loads, key=lambda x: estimate(x.tensor.size) * x.dtype.itemsize, default=None)


def is_adjacent(load: Load | None, axes: Sequence[Var]) -> bool:
    """Whether the steps of the last axis read neighbouring elements."""
    return bool(axes) and load is not None and _elements_of(load, axes[-1], 8) > 1


def possible_runs(axes: Sequence[Var], most: int) -> list[int]:
    extent: Dim = axes[-1].extent if axes else 1
    return [run for run in _RUNS if run <= most and index.common_factor(extent, run) == run]


def take_run(choices: Choices, name: str, load: Load | None, axes: Sequence[Var], most: int) -> int:
    """The shortest run that makes the load as wide as it can be."""
    allowed = possible_runs(axes, most)

    def width(run: int) -> int:
        if load is None or not axes:
            return 0
        return min(_elements_of(load, axes[-1], run) * load.dtype.itemsize, WIDEST_ACCESS)

    return choices.take(name, max(allowed, key=width), allowed)


def power_of_two_from(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
