"""What the classifiers and regressors of ai.onnx.ml share: rows in, and scores and labels out."""

import math

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.ir.scalar import Scalar, Tensor, cast, equal, select
from occ.ir.semantics import F32, F64, I64
from occ.ops.activations import sigmoid
from occ.ops.builder import Builder, Value
from occ.ops.reductions import extreme_position, softmax_along
from occ.ops.special import erfinv

DOMAIN = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def rows_of(build: Builder, x: Tensor) -> Tensor:
    """A matrix of floats. A vector is one row."""
    if x.rank not in (1, 2):
        raise OccError(f"its input must have rank 1 or 2, not {x.rank}")
    return build.converted(build.reshape(x, (1, *x.shape)[-2:]), F64 if x.dtype == F64 else F32)


def transformed(build: Builder, scores: Tensor, kind: str) -> Tensor:
    if kind == "SOFTMAX_ZERO":  # over the scores that are not zero
        masked = build.map(lambda x: select(equal(x, 0), -np.inf, x), scores)
        shares = softmax_along(build, masked, [1])
        return build.map(lambda x, share: select(equal(x, 0), 0, share), scores, shares)
    if kind == "SOFTMAX":
        return softmax_along(build, scores, [1])
    if kind == "PROBIT":
        return build.map(lambda x: math.sqrt(2) * erfinv(2 * x - 1), scores)
    return build.map(sigmoid, scores) if kind == "LOGISTIC" else scores


def final_scores(node: Node, scores: Tensor) -> Value:
    kind, build = node.choice("post_transform", *TRANSFORMS), node.build
    return build.native(build.converted(transformed(build, scores, kind), F32))


def class_labels(node: Node) -> np.ndarray:
    """Strings have been replaced by their positions."""
    name = (
        "classlabels_ints" if node.op_type.startswith(("Linear", "SVM")) else "classlabels_int64s"
    )
    labels = np.array(node.integers(name), I64)
    if not labels.size:
        raise OccError("it has no classes")
    return labels


def best_labels(build: Builder, scores: Tensor, labels: np.ndarray) -> Value:
    """Of equal scores, the first wins."""
    best, table = extreme_position(build, scores, 1, "max"), build.constant(labels, "labels")
    return build.native(build.compute(scores.shape[:1], lambda i: table[best[i[0], 0]]))


def both_sides(build: Builder, scores: Tensor, total: float = 0) -> Tensor:
    """From the second of two classes' scores, which add up to `total`."""

    def element(row: Scalar, side: Scalar) -> Scalar:
        return select(equal(side, 0), total - row, row)

    return build.compute((scores.shape[0], 2), lambda i: element(scores[i[0], 0], cast(i[1], I64)))
