"""Chooses how a map or a scatter walks its elements."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from occ.ir import index
from occ.ir.graph import Update
from occ.ir.index import Expr, Var, loop_vars
from occ.ir.patterns import conjuncts, estimate, has_branch, varying
from occ.ir.scalar import Op, Scalar, as_index, is_op, walk
from occ.ir.semantics import I64
from occ.schedule import tuning
from occ.schedule.choices import NATURAL, Choices, ImpossibleSchedule
from occ.schedule.nest import Nest, normalised
from occ.schedule.site import Site
from occ.schedule.updates import independent_axes

_MAX_SHORT_ROW = 64  # each of its elements gets code of its own


def choose_map(choices: Choices, site: Site, nest: Nest, others: Sequence[str] = ()) -> None:
    """`others` are further kinds to name in an error."""
    if not nest.axes:
        choices.take("kind", "plain", ["plain"])
        return
    *outer, inner = nest.axes
    lanes = site.lanes(nest.target.dtype)
    ends = _part_ends(nest, lanes // 2)
    long_enough = [axis for axis in outer if 2 * estimate(axis.extent) > lanes]
    crossing = find_crossing(site, nest, long_enough)
    is_short = index.is_within(inner.extent, _MAX_SHORT_ROW + 1) and isinstance(inner.extent, int)
    is_narrow = 2 * estimate(inner.extent) <= lanes
    # For each kind, whether it is possible and whether it is good. The first that is both wins.
    kinds = {
        "parts": (len(ends) > 2, True),
        "interleave": (_can_interleave(site, nest, lanes), is_narrow),
        "short_rows": (is_short, is_narrow),
        "transpose": (crossing is not None, not is_narrow),
        "map": (True, True),
    }
    possible = [kind for kind, (is_possible, _) in kinds.items() if is_possible]
    best = next(kind for kind in possible if kinds[kind][1])
    kind = choices.take("kind", best, [*possible, *others, "elements", "plain"])
    if kind == "parts":
        _choose_parts(choices, site, nest, ends)
    elif kind == "transpose" and crossing:
        usable = [outer.index(a) for a in long_enough if find_crossing(site, nest, [a])]
        choices.take("across", outer.index(crossing[1]), usable)
        for name, loads in ("reads", crossing[0].loads), ("writes", [nest.target]):
            size = max(estimate(load.tensor.size) for load in loads)
            choices.take_flag(f"prefetch_{name}", size > tuning.MIN_PREFETCHED_SIZE)
    elif kind == "map":
        counts = [n for n in (4, 2) if n * lanes <= estimate(inner.extent)]
        widest = 1 if has_branch(nest.value) else nest.widest(site, inner, lanes, counts)
        choices.take("vectors", widest, (1, 2, 4))
        if not site.in_task:
            # Long rows are cut into spans, so that there are tasks even when there is a single row.
            strips = site.target.costs.task_work // estimate(nest.work(site, 4 * lanes))
            span = max(strips, 1) * 4 * lanes
            is_long = not outer or estimate(inner.extent) > 2 * span
            choices.take("span", span if is_long else 0, NATURAL)


def _can_interleave(site: Site, nest: Nest, lanes: int) -> bool:
    """Whether each element of a short row can be a vector across the rows, with no gather."""
    if len(nest.axes) < 2 or nest.axes[-1].extent not in (2, 4, 8):
        return False
    *_, across, inner = nest.axes
    steps = [index.coefficient(nest.target.offset, axis) for axis in (across, inner)]
    is_long = estimate(across.extent) >= lanes
    return is_long and steps == [inner.extent, 1] and site.is_dense([nest.value], across, lanes)


def _choose_parts(choices: Choices, site: Site, nest: Nest, ends: Sequence[int]) -> None:
    choices.take_each("ends", ends, [[end] for end in ends])
    parts = []
    for given, (start, end) in zip(
        choices.take_list("parts", [{}] * len(ends[1:])), pairwise(ends)
    ):
        if not isinstance(given, dict):
            raise ImpossibleSchedule("each of 'parts' must be a dictionary")
        choose_map(part := Choices(given), site, normalised(site, nest.part(site, start, end)))
        parts.append(part.schedule())
    choices["parts"] = tuple(parts)


def _part_ends(nest: Nest, shortest: int) -> list[int]:
    """Where a row changes its source, as in a concatenation: a loop for each part needs no mask."""
    inner = nest.axes[-1]
    if isinstance(inner.extent, Expr):
        return []
    tests = [test for x in walk(nest.value) if is_op(x, "when") for test in conjuncts(x.args[0])]
    ends = {0, inner.extent}
    for test in tests:
        if is_op(test, "lt", "le") and test.leaves == {inner} and test.args[0].dtype == I64:
            # The test holds where this is negative.
            excess = as_index(test.args[0]) - as_index(test.args[1]) - is_op(test, "le")
            if isinstance(end := inner - excess, int) or isinstance(end := excess + inner + 1, int):
                ends.add(min(max(end, 0), inner.extent))
    ordered = sorted(ends)
    is_worthwhile = all(end - start >= shortest for start, end in pairwise(ordered))
    return ordered if is_worthwhile and len(ordered) <= tuning.MAX_PARTS else []


def find_crossing(site: Site, nest: Nest, axes: Sequence[Var]) -> tuple[Scalar, Var] | None:
    """The largest part of the payload that needs a gather, but none along one of `axes`."""
    count = site.lanes(nest.target.dtype)
    pending, seen = [nest.value], set()
    for part in pending if axes else ():
        if part in seen or site.is_dense([part], nest.axes[-1], count):
            continue
        seen.add(part)
        for axis in reversed(axes):
            if site.lane_strides([part], axis, count) - {0} == {1}:
                return part, axis
        if isinstance(part, Op) and part.op != "when":  # whose sides may read out of range
            pending += part.args
    return None


def choose_update(choices: Choices, node: Update) -> None:
    """Vectors need an innermost loop that stores a contiguous run, and reads no other's stores."""
    kinds, best = ["plain"], "plain"
    inner = next(reversed(varying(loop_vars(node.extents))), None)
    # A condition may read memory only because the loop has a step.
    if (
        inner is not None
        and inner not in node.condition.leaves
        and (isinstance(inner.extent, int) or not node.condition.loads)
    ):
        own = {x for x in node.loads if x.tensor is node.result}
        if own == {node.target} and index.coefficient(node.target.offset, inner) == 1:
            kinds.append("map")
            best = "map" if estimate(inner.extent) >= tuning.MIN_UPDATE_RUN else best
    choices.take("kind", best, kinds)
    independent = independent_axes(node)
    leading = list(takewhile(independent.__contains__, varying(loop_vars(node.extents))[:-1]))
    choices.take("shared_loops", len(leading), range(len(leading) + 1))
