"""Running sums and products, which accumulate in order along their axis."""

from collections.abc import Callable
from functools import partial

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape, maximum
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select, when, within
from occ.ir.semantics import F32, F64, identity
from occ.ops.axes import around_axis, resolved_axes
from occ.ops.builder import Builder, replaced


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
