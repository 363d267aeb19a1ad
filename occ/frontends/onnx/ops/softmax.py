"""Softmax and its relatives, and the losses built on them."""

from collections.abc import Sequence

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import INT64_MAX, Shape, flatten
from occ.ir.scalar import Scalar, Tensor, apply, cast, const, equal, from_index, select
from occ.ir.semantics import BOOL, I64
from occ.ops.builder import Builder
from occ.ops.checks import require_rank, require_shape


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


@operator("Softmax")
def softmax(node: Node, x: Tensor) -> Tensor:
    return softmax_along(node.build, x, _read_axes(node, x))


@operator("LogSoftmax")
def log_softmax(node: Node, x: Tensor) -> Tensor:
    return log_softmax_along(node.build, x, _read_axes(node, x))


@operator("Hardmax")
def hardmax(node: Node, x: Tensor) -> Tensor:
    build, axes = node.build, _read_axes(node, x)
    row = slice(axes.start, axes.stop)
    positions = build.compute(x.shape, lambda i: from_index(flatten(i[row], x.shape[row])))

    def candidate(x: Scalar, largest: Scalar, position: Scalar) -> Scalar:
        return select(equal(x, largest) | ~equal(x, x), position, INT64_MAX)

    candidates = build.map(candidate, x, build.reduce_axes(x, axes, "max"), positions)
    first = build.reduce_axes(candidates, axes, "min")
    return build.map(lambda a, b: cast(equal(a, b), x.dtype), positions, first)


@operator("NegativeLogLikelihoodLoss")
def likelihood_loss(node: Node, x: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    build, reduction = node.build, node.choice("reduction", "mean", "sum", "none")
    require_rank(x, 2)
    require_shape(build, labels, shape := (x.shape[0], *x.shape[2:]), "the labels")
    if weights is not None:
        require_shape(build, weights, x.shape[1:2], "the weights")
    ignored = node.integer("ignore_index") if node.has("ignore_index") else None

    def counts(i: Shape) -> Scalar:
        return const(True, BOOL) if ignored is None else ~equal(cast(labels[i], I64), ignored)

    classes = build.compute(shape, lambda i: select(counts(i), labels[i], 0))
    subscript = build.check_indices(classes, x.shape[1])

    def weight(i: Shape) -> Scalar:
        own = const(1, x.dtype) if weights is None else weights[subscript(classes[i])]
        return select(counts(i), own, 0)

    def loss(i: Shape) -> Scalar:
        return select(counts(i), -x[(i[0], subscript(classes[i]), *i[1:])] * weight(i), 0)

    if reduction == "none":
        return build.compute(shape, loss)
    total = build.reduce((), shape, "add", lambda _, k: loss(k))
    if reduction == "sum":
        return total
    return build.map(
        lambda a, b: a / b, total, build.reduce((), shape, "add", lambda _, k: weight(k))
    )


@operator("SoftmaxCrossEntropyLoss")
def cross_entropy_loss(
    node: Node, scores: Tensor, labels: Tensor, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    require_rank(scores, 2)
    logarithms = log_softmax_along(node.build, scores, [1])
    return likelihood_loss(node, logarithms, labels, weights), logarithms


def _read_axes(node: Node, x: Tensor) -> range:
    """Before opset 13, the input is taken as a matrix that is split at the axis."""
    axis = node.axis(x.rank)
    return range(axis, axis + 1 if node.version >= 13 else x.rank)
