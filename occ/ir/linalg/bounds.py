"""Conditions under which a payload stays inside its tensors, in forms that are cheap to test."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from occ.ir import index
from occ.ir.index import Dim, Shape, Var, loop_vars
from occ.ir.rewrite import substitute
from occ.ir.scalar import Scalar, Tensor, all_of, apply, const, is_op, less, when, within
from occ.ir.semantics import BOOL


def in_range(subscript: Dim, size: Dim, loops: Shape) -> Scalar:
    """Where the subscript moves one way with each of `loops`, only its two ends are tested."""
    low = high = subscript
    for variable, extent in zip(loop_vars(loops), loops):
        if variable not in index.leaves(subscript):
            continue
        slope = index.coefficient(subscript, variable)
        if not isinstance(slope, int):
            return within(subscript, size)
        low += slope * ((extent - 1 if slope < 0 else 0) - variable)
        high += slope * ((extent - 1 if slope > 0 else 0) - variable)
    if index.is_within(subscript, size):
        return const(True, BOOL)
    return apply("le", 0, low) & less(high, size)


def holds_under(guards: Sequence[Scalar], condition: Scalar) -> Scalar:
    """True unless all the guards hold and the condition does not."""
    if not guards:
        return condition
    given = {part for guard in guards for part in _conjuncts(guard)}
    rest = all_of([part for part in _conjuncts(condition) if part not in given])
    return reduce(lambda inner, guard: when(guard, inner, True), reversed(guards), rest)


def fails_somewhere(
    condition: Scalar, loops: Shape, emit: Callable[[Shape, Scalar, Shape, str], Tensor]
) -> Scalar:
    """Whether any iteration fails. `emit` adds a reduction over the loops that matter."""
    used = [v for v in loop_vars(loops) if isinstance(v, Var) and v in condition.leaves]
    others = [extent for v, extent in zip(loop_vars(loops), loops) if v not in used]
    extents = tuple(variable.extent for variable in used)
    runs = all_of([less(0, extent) for extent in others])
    fails = when(runs, substitute(~condition, used, loop_vars(extents)), False)
    return emit((), fails, extents, "or")[()] if used else fails


def _conjuncts(condition: Scalar) -> Iterator[Scalar]:
    if is_op(condition, "and"):
        for side in condition.args:
            yield from _conjuncts(side)
    else:
        yield condition
