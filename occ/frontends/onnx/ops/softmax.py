"""Softmax and its relatives, and the losses built on them."""

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape, product
from occ.ir.scalar import Scalar, Tensor, cast, const, equal, select
from occ.ir.semantics import BOOL, I64
from occ.ops.checks import require_rank, require_shape
from occ.ops.reductions import extreme_position, log_softmax_along, softmax_along


@operator("Softmax")
def softmax(node: Node, x: Tensor) -> Tensor:
    return softmax_along(node.build, x, _read_axes(node, x))


@operator("LogSoftmax")
def log_softmax(node: Node, x: Tensor) -> Tensor:
    return log_softmax_along(node.build, x, _read_axes(node, x))


@operator("Hardmax")
def hardmax(node: Node, x: Tensor) -> Tensor:
    build, axes = node.build, _read_axes(node, x)
    axis, row = axes.start, x.shape[axes.start : axes.stop]
    rows = build.reshape(x, (*x.shape[:axis], product(row), *x.shape[axes.stop :]))
    first = extreme_position(build, rows, axis, "max")
    marks = build.compute(rows.shape, lambda i: cast(equal(first[i], i[axis]), x.dtype))
    return build.reshape(marks, x.shape)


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
