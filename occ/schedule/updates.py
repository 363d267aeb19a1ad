"""Finds the loops of an update whose steps touch different elements, and so can be threads."""

from itertools import permutations

from occ.ir import index
from occ.ir.graph import Update
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.patterns import estimate, varying
from occ.ir.scalar import Load


def _subscripts(load: Load) -> list[Dim]:
    """And each pair of them as one, since a position may be stored as a block and a place in it."""
    at, shape = load.indices, load.tensor.shape
    return [*at, *(at[a] * shape[b] + at[b] for a, b in permutations(range(len(at)), 2))]


def _told_by(subscript: Dim, unknown: list[Var]) -> list[Var]:
    """The loops whose steps follow from the subscript's value, as its digits do."""
    loops = [axis for axis in unknown if axis in index.leaves(subscript)]
    strides = {axis: index.coefficient(subscript, axis) for axis in loops}
    sizes = {axis: abs(stride) for axis, stride in strides.items() if isinstance(stride, int)}
    reach: Dim = 0
    for axis in sorted(sizes, key=sizes.__getitem__):
        if not index.is_nonnegative(sizes[axis] - reach - 1):
            return []
        reach += sizes[axis] * (axis.extent - 1)
    return loops if len(sizes) == len(loops) else []


def independent_axes(node: Update) -> list[Var]:
    accesses = [_subscripts(load) for load in node.loads if load.tensor is node.result]
    common = [first for first, *others in zip(*accesses) if all(x == first for x in others)]
    axes = varying(loop_vars(node.extents))
    unknown, count = axes, None
    while count != (count := len(unknown)):
        for subscript in common:
            told = _told_by(subscript, unknown)
            unknown = [axis for axis in unknown if axis not in told]
    return [axis for axis in axes if axis not in unknown]


def threads_and_steps(node: Update) -> tuple[int, int]:
    """Estimates."""
    parallel = independent_axes(node)
    others = [axis for axis in varying(loop_vars(node.extents)) if axis not in parallel]
    threads, steps = (estimate(index.product([x.extent for x in xs])) for xs in (parallel, others))
    return threads, steps
