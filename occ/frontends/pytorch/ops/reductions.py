"""Reductions and running totals."""

from functools import partial
from typing import Any

from occ.frontends.pytorch.call import Call, axes_of, axis_of, fixed
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Shape, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select
from occ.ir.semantics import BOOL, F64
from occ.ops.reductions import (
    accumulated,
    extreme_position,
    log_softmax_along,
    mean_along,
    norm_along,
    running,
    softmax_along,
    unless_all_masked,
)

_COMBINERS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min", "max": "max", "min": "min"}
_COMBINERS |= {"any": "or", "all": "and", "cumsum": "add", "cumprod": "mul"}


def _family(call: Call) -> str:
    return call.name.partition(".")[0]


def _dropped(call: Call, x: Tensor, axes: list[int], keeps: bool) -> Tensor:
    shape = [size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
    return call.build.reshape(x, shape)


@aten(
    "sum.dim_IntList", "prod.dim_int", "amax", "amin", "any.dim", "any.dims", "all.dim", "all.dims"
)
def combine(call: Call, x: Tensor, dims: Any, keeps: bool = False, *_: Any) -> Tensor:
    combiner = _COMBINERS[_family(call)]
    is_logical = combiner in ("or", "and")
    axes = [] if is_logical and dims == [] else axes_of(x, dims)
    terms = call.tensor(x, BOOL if is_logical else None)
    return _dropped(call, call.build.reduce_axes(terms, axes, combiner), axes, keeps)


aten("sum", "prod", "max", "min", "any", "all")(lambda call, x, *_: combine(call, x, None))
aten("prims.sum", "prims.amax", "prims.amin")(lambda call, x, dims, *_: combine(call, x, dims))


@aten("mean.dim")
def mean(call: Call, x: Tensor, dims: Any, keeps: bool = False, *_: Any) -> Tensor:
    axes = axes_of(x, dims)
    return _dropped(call, mean_along(call.build, call.tensor(x), axes), axes, keeps)


aten("mean")(lambda call, x, _: mean(call, x, None))


@aten("var.correction", "std.correction", "var_mean.correction", "var.dim", "std.dim")
def variance(call: Call, x: Tensor, dims: Any, correction: Any, keeps: bool) -> Any:
    build, axes = call.build, axes_of(x, dims)
    count = cast(product([x.shape[axis] for axis in axes]), x.dtype)
    freedom = apply("max", count - cast(1 if correction is None else correction, x.dtype), 0)
    centre = mean_along(build, x, axes)
    squares = build.map(lambda x, centre: (x - centre) * (x - centre), x, centre)
    spread = build.map(lambda total: total / freedom, build.reduce_axes(squares, axes, "add"))
    if _family(call) == "std":
        spread = build.map(lambda x: apply("sqrt", x), spread)
    spread, centre = (_dropped(call, each, axes, keeps) for each in (spread, centre))
    return (spread, centre) if _family(call) == "var_mean" else spread


aten("var", "std")(lambda call, x, is_unbiased: variance(call, x, None, is_unbiased, False))


@aten("linalg_vector_norm", "norm.ScalarOpt_dim")
def vector_norm(call: Call, x: Tensor, order: Any, dims: Any, keeps: bool, *_: Any) -> Tensor:
    axes, order = axes_of(x, dims), 2 if order is None else fixed(order, "the order")
    return _dropped(call, norm_along(call.build, call.tensor(x), axes, order=order), axes, keeps)


@aten("_cdist_forward", "cdist")
def distances(call: Call, a: Tensor, b: Tensor, order: float, _: Any) -> Tensor:
    build = call.build
    rows = build.reshape(a, (*a.shape[:-1], 1, a.shape[-1]))
    columns = build.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return vector_norm(call, build.map(lambda a, b: a - b, rows, columns), order, -1, False)


@aten("max.dim", "min.dim")
def extreme(call: Call, x: Tensor, dim: int, keeps: bool) -> tuple[Tensor, Tensor]:
    return combine(call, x, dim, keeps), extreme_index(call, x, dim, keeps)


@aten("argmax", "argmin")
def extreme_index(call: Call, x: Tensor, dim: int | None, keeps: bool) -> Tensor:
    build, axes = call.build, axes_of(x, dim)
    lines = build.reshape(x, (x.size,)) if dim is None or not x.rank else x
    axis = axis_of(lines, dim or 0)
    build.check(less(0, lines.shape[axis]), "its axis is empty")
    found = extreme_position(build, lines, axis, _family(call).removeprefix("arg"))
    shape = [1 if k in axes else size for k, size in enumerate(x.shape)]
    return _dropped(call, build.reshape(found, shape), axes, keeps)


@aten("softmax.int", "_softmax", "_safe_softmax")
def softmax(call: Call, x: Tensor, dim: int, _: Any) -> Tensor:
    x, axes = call.tensor(x), axes_of(x, dim)
    y = softmax_along(call.build, x, axes)
    return unless_all_masked(call.build, y, x, axes) if call.name == "_safe_softmax" else y


@aten("log_softmax.int", "_log_softmax")
def log_softmax(call: Call, x: Tensor, dim: int, _: Any) -> Tensor:
    return log_softmax_along(call.build, call.tensor(x), axes_of(x, dim))


@aten("cumsum", "cumprod")
def cumulative(call: Call, x: Tensor, dim: int, _: Any) -> Tensor:
    x, combiner = call.tensor(x), _COMBINERS[call.name]
    if not x.rank:
        return x
    return running(call.build, x, axis_of(x, dim), combiner)


@aten("logcumsumexp")
def running_log_sum(call: Call, x: Tensor, dim: int) -> Tensor:
    def added(a: Scalar, b: Scalar) -> Scalar:
        larger, gap = apply("max", a, b), select(equal(a, b), 0, -abs(a - b))
        return larger + apply("log1p", apply("exp", gap))

    return accumulated(call.build, call.tensor(x, F64), axis_of(x, dim), added) if x.rank else x


@aten("_pdist_forward")
def pairwise_distances(call: Call, x: Tensor, order: float) -> Tensor:
    build, count = call.build, x.shape[0]
    square = distances(call, x, x, order, None)

    def step(y: Tensor, i: Shape) -> tuple:
        before = i[0] * (2 * count - i[0] - 3) // 2
        return y[before + i[1] - 1], square[i], less(*i)

    blank = build.full(build.shape([count * (count - 1) // 2]), 0, square.dtype)
    return build.update(blank, square.shape, step)


@aten("cummax", "cummin")
def running_extreme(call: Call, x: Tensor, dim: int) -> list[Tensor]:
    """The index is that of the latest element to equal the extreme, or to be NaN."""
    build, lines = call.build, call.build.reshape(x, x.shape or (1,))
    axis, combiner = axis_of(x, dim), call.name.removeprefix("cum")
    best = accumulated(build, lines, axis, partial(apply, combiner))
    marks = build.compute(
        lines.shape,
        lambda i: select(equal(lines[i], best[i]) | ~equal(lines[i], lines[i]), i[axis], 0),
    )
    indices = accumulated(build, marks, axis, partial(apply, "max"))
    return [build.reshape(each, x.shape) for each in (best, indices)]
