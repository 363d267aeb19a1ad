"""Chooses the loop along which a reduction's lanes lie, and how many accumulators it keeps."""

from collections.abc import Sequence

from occ.ir import index
from occ.ir.index import Var
from occ.ir.patterns import estimate, extents, factors_of, has_branch
from occ.ir.scalar import Scalar
from occ.schedule import tuning
from occ.schedule.choices import Choices
from occ.schedule.contraction import choose_contraction
from occ.schedule.dots import usable_dots
from occ.schedule.nest import Nest, Reduction
from occ.schedule.site import Site

_MAX_TAPS = 64  # each unrolled one gets code of its own


def choose_reduction(choices: Choices, site: Site, nest: Nest, reduction: Reduction) -> None:
    found, lanes = nest.contraction, site.lanes(reduction.term.dtype)
    if reduction.blocks and found:
        choices.take("kind", "contraction", [])
        choose_contraction(choices, site, nest, found)
        return
    # The lanes go along whichever loop steps through more of the operands contiguously.
    across = _contiguity(site, reduction.term, nest.axes)
    along = _contiguity(site, reduction.term, reduction.axes)
    best = "row" if along > across else "window" if across else "elements"
    if found:
        # Even a few columns in a vector beat gathering the right operand along the reduction.
        is_better = along < 1 / 4 and site.is_dense([found.right], found.column, lanes)
        if best == "window" or is_better or usable_dots(site, reduction, found):
            best = "contraction"
    possible = {"contraction": found, "row": reduction.axes, "window": nest.axes}
    kinds = [kind for kind, needed in possible.items() if needed]
    kind = choices.take("kind", best, [*kinds, "elements", "plain"])
    if kind == "contraction" and found:
        choose_contraction(choices, site, nest, found)
        return
    choices.drop("panel")
    if kind == "row":
        _choose_row(choices, site, nest, reduction)
    elif kind == "window":
        _choose_window(choices, site, nest, reduction)


def _contiguity(site: Site, term: Scalar, axes: Sequence[Var]) -> float:
    """How well the innermost of `axes` fills vectors, from 0 for not at all to 1."""
    lanes = site.lanes(term.dtype)
    filled = min(estimate(axes[-1].extent), lanes) if axes else 0
    if filled < min(3, lanes):
        return 0
    gathers = site.lane_strides([term], axes[-1], lanes) - {0, 1}
    near = range(2, tuning.MAX_SHUFFLED_STRIDE + 1)
    is_plain = not (has_branch(term) or factors_of(term, "add"))
    return filled / lanes / (1 + sum(1 if is_plain and x in near else 4 for x in gathers))


def _choose_row(choices: Choices, site: Site, nest: Nest, reduction: Reduction) -> None:
    vectors = estimate(reduction.axes[-1].extent) // site.lanes(reduction.term.dtype)
    count, allowed = tuning.ROW_ACCUMULATORS, range(1, site.target.vector_registers + 1)
    if nest.contraction:
        is_long = estimate(nest.axes[-1].extent) >= tuning.MIN_ROWS_TO_GROUP
        together = choices.take("together", tuning.ROWS_TOGETHER if is_long else 1, range(1, 9))
        count = min(count, max(site.target.costs.fmas_in_flight // together, 1))
    choices.take("accumulators", min(count, max(vectors, 1)), allowed)


def _reads_rows_apart(nest: Nest, reduction: Reduction) -> bool:
    """Whether a tile's rows would share no element, and so only be more streams to follow."""
    if len(nest.axes) < 2 or len(reduction.axes) != 1:
        return False
    row, (step,) = nest.axes[-2], reduction.axes
    strides = [[index.coefficient(x.offset, a) for a in (row, step)] for x in reduction.term.loads]
    return all(near is not None and far == near * step.extent for far, near in strides)


def _choose_window(choices: Choices, site: Site, nest: Nest, reduction: Reduction) -> None:
    *outer, length, channels = (1, *extents(nest.axes))
    lanes, most = site.lanes(reduction.term.dtype), site.target.costs.fmas_in_flight
    rows = -(-length // -(-length // most)) if isinstance(length, int) else most
    rows = 1 if _reads_rows_apart(nest, reduction) and estimate(channels) >= most * lanes else rows
    width = min(most // rows, -(-estimate(channels) // lanes)) * lanes
    limit = length if isinstance(length, int) else site.target.vector_registers
    rows, width = choices.take_tile(site.target, lanes, (rows, width), limit)

    taps = reduction.axes[-1].extent if reduction.axes else None
    if isinstance(taps, int) and taps <= _MAX_TAPS:
        choices.take_flag("unroll_taps", taps <= tuning.MAX_UNROLLED_TAPS)

    # Tasks come from the outer loops; where they are too few, from the rows or channels as well.
    lines, split = index.product(outer), "outer"
    if estimate(lines * index.ceildiv(length, rows)) < tuning.ENOUGH_WINDOW_TASKS:
        split = "channels"
    elif estimate(lines) < tuning.ENOUGH_WINDOW_TASKS:
        split = "rows"
    choices.take("split", split, ("outer", "rows", "channels"))
