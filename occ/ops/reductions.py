"""Means, extremes, softmax and running totals. A reduced axis stays, with size 1."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from occ.ir.index import Shape, maximum, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import F32, F64
from occ.ops.arithmetic import magnitude_power
from occ.ops.builder import Builder, replaced


def mean_along(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    count = product([x.shape[axis] for axis in axes])
    return build.map(lambda total: total / count, build.reduce_axes(x, axes, "add"))


def extreme_position(
    build: Builder, x: Tensor, axis: int, combiner: str, last: bool = False
) -> Tensor:
    """Where a "max" or "min" is along an axis. NaN beats any number."""
    best, extent = build.reduce_axes(x, [axis], combiner), x.shape[axis]

    def candidate(i: Shape, k: Shape) -> Scalar:
        value = x[replaced(i, axis, *k)]
        is_best = equal(value, best[i])
        if x.dtype.kind == "f":
            is_best |= ~equal(value, value)
        return select(is_best, k[0], 0 if last else extent - 1)

    return build.reduce(best.shape, (extent,), "max" if last else "min", candidate)


def norm_along(build: Builder, x: Tensor, axes: Sequence[int], *, order: float) -> Tensor:
    if math.isinf(order):
        return build.reduce_axes(build.map(abs, x), axes, "max" if order > 0 else "min")
    if order == 0:
        return build.reduce_axes(build.map(lambda x: cast(~equal(x, 0), x.dtype), x), axes, "add")
    total = build.reduce_axes(build.map(lambda x: magnitude_power(abs(x), order), x), axes, "add")
    return build.map(lambda total: magnitude_power(total, 1 / order), total)


def softmax_along(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    largest = build.reduce_axes(x, axes, "max")
    powers = build.map(lambda x, largest: apply("exp", x - largest), x, largest)
    return build.map(lambda x, total: x / total, powers, build.reduce_axes(powers, axes, "add"))


def log_softmax_along(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The largest element's 1 stays out of the sum, where it would swallow the small terms."""
    gaps = build.map(lambda x, largest: x - largest, x, build.reduce_axes(x, axes, "max"))
    others = build.map(lambda gap: select(equal(gap, 0), 0, apply("exp", gap)), gaps)
    ties = build.map(lambda gap: cast(equal(gap, 0), x.dtype), gaps)
    totals = (build.reduce_axes(terms, axes, "add") for terms in (others, ties))
    logarithm = build.map(lambda others, ties: apply("log1p", others + (ties - 1)), *totals)
    return build.map(lambda gap, logarithm: gap - logarithm, gaps, logarithm)


def unless_all_masked(build: Builder, y: Tensor, logits: Tensor, axes: Sequence[int]) -> Tensor:
    """`y`, with zeros in place of the NaNs that a softmax makes of logits that are all -inf."""
    largest = build.reduce_axes(logits, axes, "max")
    return build.map(lambda y, largest: select(equal(largest, -math.inf), 0, y), y, largest)


def accumulated(
    build: Builder,
    x: Tensor,
    axis: int,
    combine: Callable[[Scalar, Scalar], Scalar] = Scalar.__add__,
    reverse: bool = False,
) -> Tensor:
    """Each element combined with all those before it, or after it."""
    last = x.shape[axis] - 1

    def step(y: Tensor, i: Shape) -> tuple:
        k = i[axis]
        done, new = (last - k, last - k - 1) if reverse else (k, k + 1)
        target = y[replaced(i, axis, new)]
        return target, combine(y[replaced(i, axis, done)], target)

    return build.update(x, replaced(x.shape, axis, maximum(last, 0)), step)


def running(build: Builder, x: Tensor, axis: int, combiner: str, reverse: bool = False) -> Tensor:
    """A running "add" or "mul". The total of float32 terms is kept in float64, lest it drift."""
    terms = build.map(lambda x: cast(x, F64), x) if x.dtype == F32 else x
    totals = accumulated(build, terms, axis, partial(apply, combiner), reverse)
    return totals if terms is x else build.map(lambda total: cast(total, F32), totals)
