"""Finds the keys of a fused attention that its mask hides, so that a task can stop before them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from occ.ir import index
from occ.ir.graph import Compute
from occ.ir.index import Binary, Dim, Expr, Var
from occ.ir.limits import ends_of
from occ.ir.patterns import varying
from occ.ir.rewrite import rebuild
from occ.ir.scalar import Const, Load, Op, Scalar, Tensor, const, is_op
from occ.ir.semantics import identity


@dataclass(frozen=True)
class Mask:
    """From the largest of `ends` on, the steps of the loops of `length` change no result."""

    length: Expr
    ends: tuple[tuple[Compute, Dim], ...]  # each in its stage's shared axes, rising with the last


def _rises_with(x: Dim, row: Dim) -> bool:
    def is_rising(atoms: index.Monomial) -> bool:
        first = atoms[0]
        is_share = isinstance(first, Binary) and first.op == "floordiv" and first.left is row
        return len(atoms) == 1 and (first is row or is_share)

    terms = [(atoms, f) for atoms, f in index.terms(x) if any(row in a.leaves for a in atoms)]
    return all(factor > 0 and is_rising(atoms) for atoms, factor in terms)


def _is(x: Scalar, number: float) -> bool:
    return isinstance(x, Const) and bool(x.value == number)


@dataclass
class _Hidden:
    """Works a stage's payload out for a key that is hidden."""

    key: Var
    shared: Sequence[Dim]
    own: Mapping[Tensor, tuple[int, Scalar | None]]  # the keys' axis, and the value there
    ends: list[Dim]

    def value(self, x: Scalar) -> Scalar:
        if isinstance(x, Load) and x.tensor in self.own:
            axis, value = self.own[x.tensor]
            return value if value is not None and x.indices[axis] is self.key else x
        if not isinstance(x, Op):
            return x
        if is_op(x, "select", "when"):
            for end in ends_of(x.args[0], self.key):
                if end is not None and self._is_usable(end):
                    self.ends.append(end)
                    return self.value(x.args[2])
        args = list(map(self.value, x.args))
        if x.op == "fma" and all(isinstance(arg, Const) for arg in args):
            return args[0] * args[1] + args[2]  # as in the polynomial of an exponential
        if x.op == "sub" and _is(args[0], -np.inf):
            return args[0]
        is_zero = (
            _is(args[0], 0) if x.op == "div" else x.op == "mul" and any(_is(a, 0) for a in args)
        )
        if is_zero or (x.op == "exp" and _is(args[0], -np.inf)):
            return const(0, x.dtype)
        return rebuild(x, args)

    def _is_usable(self, end: Dim) -> bool:
        loops = {leaf for leaf in index.leaves(end) if isinstance(leaf, Var)}
        return loops <= set(self.shared) and _rises_with(end, self.shared[-1])


def find_mask(stages: Sequence[Compute], shared: Mapping[Tensor, Sequence[int]]) -> Mask | None:
    """Only for a cache, whose length is not the queries'. Elsewhere a hidden NaN still spreads."""
    length = next((x.reduction[-1] for x in stages if x.combiner == "max"), 0)
    last = stages[-1].result
    if index.leaves(length) <= frozenset().union(*map(index.leaves, last.shape)):
        return None
    own: dict[Tensor, tuple[int, Scalar | None]] = {}
    ends: list[tuple[Compute, Dim]] = []
    for stage in stages:
        keys = [x for x in varying([*stage.axes, *stage.reduction_axes]) if x.extent is length]
        reads = [(x, own[x.tensor][0]) for x in stage.loads if x.tensor in own]
        if len(keys) > 1 or any([x.indices[axis]] != keys for x, axis in reads):
            return None
        if not keys:
            continue
        hidden = _Hidden(keys[0], [stage.axes[axis] for axis in shared[stage.result]], own, [])
        value = hidden.value(stage.body)
        if keys[0] in stage.axes:
            is_known = isinstance(value, Const) and not stage.reduction
            own[stage.result] = keys[0].position, value if is_known else None
        elif not (stage.combiner and _is(value, identity(stage.combiner, value.dtype))):
            return None
        ends += [(stage, end) for end in hidden.ends]
    inside = {stage.result for stage in stages}
    reads_own = any(
        load.tensor in inside
        for _, end in ends
        for lookup in getattr(end, "lookups", ())
        for load in lookup.loads
    )
    assert isinstance(length, Expr)
    return Mask(length, tuple(ends)) if ends and not reads_own else None
