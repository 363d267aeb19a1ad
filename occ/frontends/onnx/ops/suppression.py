"""NonMaxSuppression: for each image and class, a loop that keeps the best box still waiting.

Only the boxes that score best take part. If too few of those are kept, it starts again with more.
"""

from collections.abc import Callable, Sequence

import numpy as np

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.graph_builder import Tensors
from occ.ir.index import Dim, Shape, Symbol
from occ.ir.scalar import (
    Scalar,
    Tensor,
    apply,
    as_index,
    cast,
    const,
    equal,
    from_index,
    less,
    select,
)
from occ.ir.semantics import F32, I32, I64
from occ.ops.activations import clamp
from occ.ops.builder import Builder, pick
from occ.ops.checks import require_shape
from occ.ops.selection import smallest_positions
from occ.ops.sorting import sort_key

# A box that has been kept is marked with its rank instead.
_WAITING, _DROPPED = -1, -2
_FIRST_SHARE, _GROWTH = 2, 4  # boxes that take part for each one wanted, and on each retry


@operator("NonMaxSuppression")
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    most_overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> Tensor:
    build = node.build
    require_shape(build, boxes, (None, None, 4), "the boxes")
    require_shape(build, scores, (boxes.shape[0], None, boxes.shape[1]), "the scores")
    images, classes, count = scores.shape

    def setting(x: Tensor | None, what: str, default: Scalar) -> Scalar:
        return default if x is None or x.size == 0 else build.item(x, what)

    wanted = clamp(setting(most, "max_output_boxes_per_class", const(0, I64)), 0, count)
    limit = build.dim(wanted, signed=False)
    overlap = setting(most_overlap, "iou_threshold", const(0, F32))
    build.check((overlap >= 0) & (overlap <= 1), "iou_threshold must be from 0 to 1")
    threshold = setting(least_score, "score_threshold", const(0, F32))
    takes_all = least_score is None or least_score.size == 0

    def add_class(row: Symbol, carried: Tensors) -> Tensors:
        (kept, total), (image, label) = carried, (row // classes, row % classes)
        if takes_all:
            passed = build.compute((count,), lambda i: from_index(i[0]))
        else:
            passed = _listed(build, count, lambda k: scores[image, label, k] > threshold)
        (eligible,) = passed.shape

        def score(box: Scalar) -> Scalar:
            value = scores[image, label, box]
            return select(equal(value, value), value, -np.inf)

        def is_unsettled(_: Symbol, attempt: Tensors) -> Scalar:
            return (attempt[1][()] < limit) & (attempt[2][()] < eligible)

        def try_more(_: Symbol, attempt: Tensors) -> Tensors:
            share = apply("max", _GROWTH * attempt[2][()], _FIRST_SHARE * limit)
            tried = build.dim(apply("min", share, eligible), signed=False)

            def selected() -> Tensors:
                keys = build.compute((1, eligible), lambda i: ~sort_key(score(passed[i[1]])))
                places = smallest_positions(build, keys, tried)
                return [build.compute((tried,), lambda i: passed[places[0, i[0]]])]

            (best,) = build.branch(
                less(tried, eligible),
                selected,
                lambda: [build.compute((tried,), passed.__getitem__)],
            )
            own = build.compute((tried,), lambda i: score(best[i]))
            ranks, found = _ranks(build, _edges(node, boxes, image, best), own, overlap, limit)

            chosen = build.update(
                attempt[0], (tried,), lambda y, i: (y[ranks[i]], best[i], ranks[i] >= 0)
            )
            return chosen, found, build.full((), tried)

        zero = build.full((), 0)
        start = build.full((limit,), 0), zero, zero
        chosen, found, _ = build.loop(start, is_unsettled, try_more)
        longer = build.update(
            kept,
            (build.dim(found[()], signed=False),),
            lambda y, i: (y[total[()] + i[0]], row * count + chosen[i]),
        )
        return longer, build.map(lambda a, b: a + b, total, found)

    start = build.full((images * classes * limit,), 0), build.full((), 0)
    kept, total = build.loop(start, lambda row, _: less(row, images * classes), add_class)

    def triple(i: Shape) -> Scalar:
        row = kept[i[0]] / count
        return pick([row / classes, apply("rem", row, classes), kept[i[0]] - row * count], i[1])

    return build.compute((build.dim(total[()], signed=False), 3), triple)


def _listed(build: Builder, count: Dim, passes: Callable[[Dim], Scalar]) -> Tensor:
    """The few positions that pass a test, in order. The list's last element counts them."""

    def append(y: Tensor, i: Shape) -> tuple:
        is_counting, length = equal(i[1], 1), y[count]
        target = y[select(is_counting, count, length)]
        return target, select(is_counting, length + 1, i[0]), passes(i[0])

    found = build.update(build.full((count + 1,), 0), (count, 2), append)
    return build.compute((build.dim(found[count], signed=False),), found.__getitem__)


def _edges(node: Node, boxes: Tensor, image: Dim, chosen: Tensor) -> list[Tensor]:
    """The low and the high edge of each chosen box along one axis, then along the other."""
    is_centred = node.flag("center_point_box")

    def edge(axis: int, side: str) -> Tensor:
        def element(i: Shape) -> Scalar:
            a, b = boxes[image, chosen[i], axis], boxes[image, chosen[i], axis + 2]
            return a + b * (0.5 if side == "max" else -0.5) if is_centred else apply(side, a, b)

        return node.build.compute(chosen.shape, element)

    return [edge(axis, side) for axis in range(2) for side in ("min", "max")]


def _overlap(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    """The intersection of two boxes over their union, which may be NaN if they have no area."""
    height, width = (
        apply("max", apply("min", a[k + 1], b[k + 1]) - apply("max", a[k], b[k]), 0) for k in (0, 2)
    )
    first, second = ((box[1] - box[0]) * (box[3] - box[2]) for box in (a, b))
    return height * width / (first + second - height * width)


def _ranks(
    build: Builder, edges: Sequence[Tensor], scores: Tensor, most_overlap: Scalar, limit: Dim
) -> tuple[Tensor, Tensor]:
    """The marks once up to `limit` boxes are kept, and how many are."""
    (count,) = shape = scores.shape

    def best_of(marks: Tensor) -> Tensor:
        """The first of the best boxes that wait, or a number past the last box."""
        top = build.reduce(
            (), shape, "max", lambda _, k: select(equal(marks[k], _WAITING), scores[k], -np.inf)
        )

        def candidate(_: Shape, k: Shape) -> Scalar:
            is_best = equal(marks[k], _WAITING) & equal(scores[k], top[()])
            return select(is_best, cast(k[0], I32), count)

        return build.reduce((), shape, "min", candidate)

    def keep_best(rank: Symbol, carried: Tensors) -> Tensors:
        marks, best = carried[0], as_index(carried[1][()])

        def mark(i: Shape) -> Scalar:
            a, b = ([edge[box] for edge in edges] for box in (best, i[0]))
            is_dropped = equal(marks[i], _WAITING) & (_overlap(a, b) > most_overlap)
            return select(
                equal(cast(i[0], I32), carried[1][()]),
                cast(rank, I32),
                select(is_dropped, _DROPPED, marks[i]),
            )

        remarked = build.compute(shape, mark)
        return remarked, best_of(remarked), build.full((), rank + 1)

    marks = build.full(shape, _WAITING, I32)
    ranks, _, found = build.loop(
        (marks, best_of(marks), build.full((), 0)),
        lambda rank, carried: less(rank, limit) & (carried[1][()] < count),
        keep_best,
    )
    return ranks, found
