"""Support vector machines, as LIBSVM defines them."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.classical import linear_scores
from occ.frontends.onnx.registry import operator
from occ.frontends.onnx.scores import (
    DOMAIN,
    best_labels,
    both_sides,
    class_labels,
    final_scores,
    rows_of,
)
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, const, equal, less, select
from occ.ir.semantics import BOOL, F32, F64, I32
from occ.ops.activations import clamp, sigmoid
from occ.ops.arithmetic import power
from occ.ops.builder import Builder, Value
from occ.ops.products import matrix_product

_LEAST_SHARE = 1e-7
_MIN_SWEEPS, _ERROR = 100, 0.005  # at which LIBSVM stops coupling


def _kernel(node: Node, x: Tensor, count: int) -> Tensor:
    """Between each row and each support vector."""
    build, x = node.build, rows_of(node.build, x)
    kind = node.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
    gamma, shift, degree = (*node.reals("kernel_params", ()), 0, 0, 0)[:3]
    listed = np.array(node.reals("support_vectors"), x.dtype)
    if count < 1 or listed.size % count:
        raise OccError(f"its {listed.size} numbers do not make {count} support vectors")
    vectors = build.constant(listed.reshape(count, -1).T.copy(), "support_vectors")
    depth = build.same(x.shape[1], vectors.shape[0], "the features of its input and its vectors")
    if kind == "RBF":

        def square(i: Shape, k: Shape) -> Scalar:
            gap = x[i[0], k[0]] - vectors[k[0], i[1]]
            return gap * gap

        distances = build.reduce((x.shape[0], count), (depth,), "add", square)
        return build.map(lambda x: apply("exp", x * -gamma), distances)
    functions = {
        "LINEAR": lambda x: x,
        "POLY": lambda x: power(x * gamma + shift, const(degree, x.dtype)),
        "SIGMOID": lambda x: apply("tanh", x * gamma + shift),
    }
    return build.map(functions[kind], matrix_product(build, x, vectors))


def _linear(node: Node, x: Tensor, count: int) -> Tensor:
    node.choice("kernel_type", "LINEAR")
    node.ignore("kernel_params")
    return linear_scores(node.build, x, node.reals("coefficients"), node.reals("rho")[:1] * count)


@operator("SVMRegressor", domain=DOMAIN)
def regressor(node: Node, x: Tensor) -> Value:
    build, count = node.build, node.integer("n_supports")
    if count:
        weights, rho = node.reals("coefficients"), node.reals("rho")[:1]
        scores = linear_scores(build, _kernel(node, x, count), weights, rho)
    else:
        scores = _linear(node, x, 1)
    if node.flag("one_class"):
        scores = build.map(lambda x: select(x > 0, const(1, F32), -1), scores)
    return final_scores(node, scores)


@operator("SVMClassifier", domain=DOMAIN)
def classifier(node: Node, x: Tensor) -> tuple[Value, Value]:
    """Each pair of classes has a machine, whose score is positive for the first of them."""
    build, labels, sizes = node.build, class_labels(node), node.integers("vectors_per_class", ())
    if not any(sizes):
        scores = _linear(node, x, len(labels))
        return best_labels(build, scores, labels), final_scores(node, scores)
    count, rho = len(labels), node.reals("rho")
    if len(sizes) != count or min(sizes) < 0 or len(rho) != count * (count - 1) // 2:
        raise OccError("it must have vectors for each class, and a rho for each pair of them")
    kernel, listed = _kernel(node, x, sum(sizes)), np.array(node.reals("coefficients"))
    if listed.size != (count - 1) * sum(sizes):
        raise OccError(f"it has {listed.size} coefficients, not {(count - 1) * sum(sizes)}")
    listed, owners = listed.reshape(count - 1, -1), np.repeat(range(count), sizes)
    pairs = list(combinations(range(count), 2))
    weights = [listed[b - 1] * (owners == a) + listed[a] * (owners == b) for a, b in pairs]
    scores = linear_scores(build, kernel, np.ravel(weights).tolist(), rho)
    numbers = np.zeros((count, count), I32)
    numbers[tuple(np.transpose(pairs))] = range(len(pairs))
    pair_of = build.constant(numbers + numbers.T, "pairs")

    def wins(i: Shape, k: Shape) -> Scalar:
        is_first = scores[i[0], pair_of[i[1], k[0]]] > 0
        return cast(equal(is_first, less(i[1], k[0])) & ~equal(i[1], k[0]), I32)

    votes = build.reduce((scores.shape[0], count), (count,), "add", wins)
    if slopes := node.reals("prob_a", ()):
        a, b = (build.constant(np.array(x, F64)) for x in (slopes, node.reals("prob_b")))
        if a.shape != (len(pairs),) or b.shape != a.shape:
            raise OccError("it must have a prob_a and a prob_b for each pair of classes")
        odds = build.map(lambda x, a, b: cast(x, F64) * -a - b, scores, a, b)
        scores = _coupled(build, odds, pair_of, count)
    elif count == 2:
        scores = both_sides(build, scores)
    return best_labels(build, votes, labels), final_scores(node, scores)


def _coupled(build: Builder, odds: Tensor, pair_of: Tensor, count: int) -> Tensor:
    """The classes' probabilities, from the log odds of each pair's first.

    It minimises p'Qp a class at a time, and stops where LIBSVM does, which is well short of exact.
    """
    rows = odds.shape[0]

    def share(i: Shape) -> Scalar:
        first = clamp(sigmoid(odds[i[0], pair_of[i[1:]]]), _LEAST_SHARE, 1 - _LEAST_SHARE)
        return select(equal(i[1], i[2]), 0, select(less(i[1], i[2]), first, 1 - first))

    beats = build.compute((rows, count, count), share)
    squares = build.reduce_axes(build.map(lambda x: x * x, beats), [1], "add")
    q = build.compute(
        beats.shape,
        lambda i: select(
            equal(i[1], i[2]), squares[i[0], 0, i[1]], -beats[i] * beats[i[0], i[2], i[1]]
        ),
    )

    def step(done: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        (p, was_rough, _), own = carried, done % count
        qp = build.reduce(p.shape, (count,), "add", lambda i, k: q[(*i, *k)] * p[i[0], k[0]])
        pqp = build.reduce_axes(build.map(lambda a, b: a * b, p, qp), [1], "add")
        errors = build.reduce_axes(build.map(lambda a, b: abs(a - b), qp, pqp), [1], "max")
        is_rough = build.map(
            lambda error, was: was & ((error >= _ERROR / count) | less(0, own)), errors, was_rough
        )

        def moved(i: Shape) -> Scalar:
            change = (pqp[i[0], 0] - qp[i[0], own]) / q[i[0], own, own]
            new = (p[i] + select(equal(i[1], own), change, 0)) / (1 + change)
            return select(is_rough[i[0], 0], new, p[i])

        any_rough = build.reduce((), (rows,), "or", lambda _, k: is_rough[k[0], 0])
        return [build.compute(p.shape, moved), is_rough, any_rough]

    even = build.full((rows, count), 1 / count, F64)
    start = [even, build.full((rows, 1), True, BOOL), build.full((), True, BOOL)]
    most = count * max(_MIN_SWEEPS, count)
    return build.loop(start, lambda done, carried: carried[2][()] & less(done, most), step)[0]
