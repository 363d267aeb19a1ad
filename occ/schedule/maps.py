"""Chooses how a map or a scatter walks its elements."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from occ.ir import index
from occ.ir.graph import Update
from occ.ir.index import Expr, Var, loop_vars
from occ.ir.patterns import estimate, has_branch, varying
from occ.ir.scalar import Op, Scalar
from occ.schedule import tuning
from occ.schedule.choices import NATURAL, Choices, ImpossibleSchedule
from occ.schedule.nest import Nest, normalised
from occ.schedule.pieces import boundaries, pieces_of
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
    pieces = pieces_of(site, nest.value, inner)
    are_runs = bool(pieces) and all(
        piece.is_edge or site.is_dense([piece.value], inner, lanes) for piece in pieces
    )
    # For each kind, whether it is possible and whether it is good. The first that is both wins.
    kinds = {
        "parts": (len(ends) > 2, True),
        "interleave": (_can_interleave(site, nest, lanes), is_narrow),
        "flat": (is_short and _can_flatten(nest, lanes), is_narrow),
        "short_rows": (is_short, is_narrow),
        "transpose": (crossing is not None, not (is_narrow or are_runs)),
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
        if pieces:
            choices.take_flag("pieces", are_runs and estimate(inner.extent) > lanes)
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


def _can_flatten(nest: Nest, lanes: int) -> bool:
    """Whether a vector can run on from one short row to the next, and read only what lies near."""
    if len(nest.axes) < 2 or has_branch(nest.value) or any(x.children for x in nest.value.loads):
        return False
    *_, across, inner = nest.axes
    width, accesses = estimate(inner.extent), (nest.target, *nest.value.loads)
    own, *steps = [[index.coefficient(x.offset, a) for a in (across, inner)] for x in accesses]
    are_near = all(row in range(width + 1) and step in (-1, 0, 1) for row, step in steps)
    return estimate(across.extent) >= lanes > width and own == [width, 1] and are_near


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
    found = (end for end, _ in boundaries(nest.value, inner).values() if isinstance(end, int))
    ends = {0, inner.extent, *(min(max(end, 0), inner.extent) for end in found)}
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


def sieved_loop(node: Update) -> Var | None:
    """The innermost loop that an update's condition reads along, if vectors can test it ahead."""
    axes = [axis for axis in varying(loop_vars(node.extents)) if axis in node.condition.leaves]
    loads = node.condition.loads
    if not axes or not loads or any(x.tensor is node.result or x.children for x in loads):
        return None
    strides = {index.coefficient(x.offset, axes[-1]) for x in loads}
    return axes[-1] if strides <= {0, 1} and not has_branch(node.condition) else None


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
        is_apart = own == {node.target} or inner in independent_axes(node)
        if is_apart and all(index.coefficient(x.offset, inner) == 1 for x in own):
            kinds.append("map")
            # Gathers that wait for one another are slower than scalar loads that overlap.
            gathers = sum(any(inner in x.leaves for x in load.children) for load in node.loads)
            is_good = gathers <= 1 and estimate(inner.extent) >= tuning.MIN_UPDATE_RUN
            best = "map" if is_good else best
    choices.take("kind", best, kinds)
    independent = independent_axes(node)
    leading = list(takewhile(independent.__contains__, varying(loop_vars(node.extents))[:-1]))
    shared = choices.take("shared_loops", len(leading), range(len(leading) + 1))
    if (axis := sieved_loop(node)) is not None and axis not in leading[:shared]:
        choices.take_flag("sieve", estimate(axis.extent) >= tuning.MIN_SIEVED_RUN)
