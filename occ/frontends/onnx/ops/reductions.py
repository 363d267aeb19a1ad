"""Reductions and running totals along axes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.reshaping import without_axes
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select, when, within
from occ.ir.semantics import F64, I64, U64, identity
from occ.ops.arithmetic import as_float
from occ.ops.axes import around_axis, marked_axes, resolved_axes
from occ.ops.builder import Builder, replaced
from occ.ops.reductions import accumulated, extreme_position, running


@dataclass(frozen=True)
class _Reduction:
    """Each axis has its size in one of `shape` and `extents`, and 1 in the other.

    Which of the two may be decided at run time.
    """

    build: Builder
    shape: Shape
    extents: Shape

    def combine(self, combiner: str, x: Tensor) -> Tensor:
        axes = [axis for axis, extent in enumerate(self.extents) if extent != 1]

        def element(i: Shape, k: Shape) -> Scalar:
            steps = dict(zip(axes, k))
            return x[[start + steps.get(axis, 0) for axis, start in enumerate(i)]]

        return self.build.reduce(self.shape, [self.extents[a] for a in axes], combiner, element)

    def total(self, term: Callable[..., Scalar], *operands: Tensor) -> Tensor:
        return self.combine("add", self.build.map(term, *operands))


def _mean(over: _Reduction, x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        x = over.build.map(lambda x: cast(x, I64 if x.dtype.kind == "i" else U64), x)
    return over.build.map(lambda total: total / product(over.extents), over.combine("add", x))


def _l2(over: _Reduction, x: Tensor) -> Tensor:
    return over.build.map(
        lambda x: apply("sqrt", x), over.total(lambda x: as_float(x) * as_float(x), x)
    )


def _log_sum(over: _Reduction, x: Tensor) -> Tensor:
    return over.build.map(lambda total: apply("log", as_float(total)), over.combine("add", x))


def _log_sum_exp(over: _Reduction, x: Tensor) -> Tensor:
    def finite(largest: Scalar) -> Scalar:
        return select(abs(as_float(largest)) < math.inf, as_float(largest), 0)

    shift = over.build.map(finite, over.combine("max", x))
    stretched = over.build.broadcast_to(shift, x.shape)
    total = over.total(lambda x, shift: apply("exp", as_float(x) - shift), x, stretched)
    return over.build.map(lambda total, shift: apply("log", total) + shift, total, shift)


_REDUCTIONS: dict[str, Callable[[_Reduction, Tensor], Tensor]] = {
    "ReduceSum": lambda over, x: over.combine("add", x),
    "ReduceProd": lambda over, x: over.combine("mul", x),
    "ReduceMax": lambda over, x: over.combine("max", x),
    "ReduceMin": lambda over, x: over.combine("min", x),
    "ReduceL1": lambda over, x: over.total(abs, x),
    "ReduceSumSquare": lambda over, x: over.total(lambda x: x * x, x),
    "ReduceMean": _mean,
    "ReduceL2": _l2,
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
}


@operator(*_REDUCTIONS)
def reduction(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    build, keeps, skips = node.build, node.flag("keepdims"), node.flag("noop_with_empty_axes")
    axes = node.dims("axes", listed) or (() if skips else tuple(range(x.rank)))
    marks = marked_axes(build, axes, x.rank)
    shape = tuple(build.dim(select(m, 1, dim), signed=False) for m, dim in zip(marks, x.shape))
    extents = tuple(build.dim(select(m, dim, 1), signed=False) for m, dim in zip(marks, x.shape))
    y = _REDUCTIONS[node.op_type](_Reduction(build, shape, extents), x)
    return y if keeps else build.reshape(y, without_axes(build, x.shape, marks, len(axes)))


@operator("ArgMax", "ArgMin")
def arg_extreme(node: Node, x: Tensor) -> Tensor:
    build, axis = node.build, node.axis(x.rank)
    others = replaced(x.shape, axis)
    build.check(less(0, x.shape[axis]) | equal(product(others), 0), "its axis is empty")
    combiner = "max" if node.op_type == "ArgMax" else "min"
    y = extreme_position(build, x, axis, combiner, node.flag("select_last_index"))
    return y if node.flag("keepdims") else build.reshape(y, others)


@operator("CumSum", "CumProd")
def cumulative(node: Node, x: Tensor, chosen: Tensor) -> Tensor:
    build, reverse = node.build, node.flag("reverse")
    combiner = "add" if node.op_type == "CumSum" else "mul"
    (axis,) = resolved_axes(build, (build.dim(build.item(chosen, "the axis")),), x.rank)
    lines = build.reshape(x, around_axis(build, x.shape, axis))

    def shifted(i: Shape) -> Scalar:
        k = i[1] + (1 if reverse else -1)
        return when(within(k, lines.shape[1]), lines[i[0], k, i[2]], identity(combiner, x.dtype))

    terms = build.compute(lines.shape, shifted) if node.flag("exclusive") else lines
    return build.reshape(running(build, terms, 1, combiner, reverse), x.shape)


@operator("LogCumSumExp")
def log_cum_sum_exp(node: Node, x: Tensor) -> Tensor:
    def log_add_exp(a: Scalar, b: Scalar) -> Scalar:
        gap = select(equal(a, b), 0, abs(a - b))  # equal infinities have no difference
        return apply("max", a, b) + apply("log1p", apply("exp", -gap))

    terms = node.build.map(lambda x: cast(x, F64), x)  # in float32, small terms would be lost
    return accumulated(node.build, terms, node.axis(x.rank), log_add_exp)
