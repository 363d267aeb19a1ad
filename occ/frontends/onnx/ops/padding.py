"""Operators that extend a tensor, or fill a part of it."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import MAX_SIZE, Dim, Shape, is_within, maximum, minimum
from occ.ir.scalar import Scalar, Tensor, all_of, apply, equal, less, select, when, within
from occ.ops.axes import per_axis, resolved_axes
from occ.ops.builder import Builder
from occ.ops.checks import require_rank


@operator("Pad", since=2)
def pad(
    node: Node,
    x: Tensor,
    pads: Tensor | None = None,
    filler: Tensor | None = None,
    listed: Tensor | None = None,
) -> Tensor:
    build, mode = node.build, node.choice("mode", "constant", "reflect", "edge", "wrap")
    value = node.real("value", 0) if filler is None else build.item(filler, "the constant value")
    before, after = _margins(node, x, pads, listed)
    shape = build.shape([a + dim + b for a, dim, b in zip(before, x.shape, after)])
    if mode != "constant":
        lines = list(zip(x.shape, before, after))
        for line in lines:
            _check_source(build, *line)
        return build.compute(
            shape, lambda i: x[[_source(mode, k, *line) for k, line in zip(i, lines)]]
        )

    def element(i: Shape) -> Scalar:
        source = [k - margin for k, margin in zip(i, before)]
        return when(all_of(list(map(within, source, x.shape))), x[source], value)

    return build.compute(shape, element)


def _margins(node: Node, x: Tensor, pads: Tensor | None, listed: Tensor | None) -> list[Shape]:
    """What is added before each axis, and after it. A negative margin crops."""
    build, amounts = node.build, node.dims("pads", pads) or ()
    given = tuple(range(x.rank)) if listed is None else build.dims(listed, "axes")
    axes = resolved_axes(build, given, x.rank)
    if len(amounts) != 2 * len(axes):
        raise OccError(f"it has {len(amounts)} pads for {len(axes)} axes, not {2 * len(axes)}")
    for amount in amounts:
        fits = apply("le", -MAX_SIZE, amount) & apply("le", amount, MAX_SIZE)
        build.check(fits, "a pad of {} is too large", amount)
    return [
        tuple(build.dim(per_axis(axes, side, axis, 0)) for axis in range(x.rank))
        for side in (amounts[: len(axes)], amounts[len(axes) :])
    ]


def _cropped(size: Dim, before: Dim, after: Dim) -> Dim:
    return size + minimum(before, 0) + minimum(after, 0)


def _check_source(build: Builder, size: Dim, before: Dim, after: Dim) -> None:
    if (before, after) != (0, 0):
        has_source = less(0, _cropped(size, before, after)) | equal(before + size + after, 0)
        build.check(has_source, "an empty axis has nothing to be padded with")


def _source(mode: str, k: Dim, size: Dim, before: Dim, after: Dim) -> Dim:
    """The element that position `k` copies. Cropping comes first."""
    start, length = maximum(-before, 0), _cropped(size, before, after)
    k, last = k - maximum(before, 0), length - 1
    if is_within(k, length):
        return start + k
    if mode == "edge":
        return start + maximum(minimum(k, last), 0)
    if mode == "wrap":
        return start + k % maximum(length, 1)
    bounces_once = is_within(maximum(maximum(before, after), 0), length)
    k = maximum(k, -k) if bounces_once else k % maximum(2 * last, 1)
    return start + minimum(k, 2 * last - k)


@operator("Tile", since=6)
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    build = node.build
    counts = [build.size(count, "a repeat count") for count in build.dims(repeats, "the repeats")]
    if len(counts) != x.rank:
        raise OccError(f"it has {len(counts)} repeat counts for rank {x.rank}")
    build.shape([*counts, *x.shape])
    return build.compute(
        [count * dim for count, dim in zip(counts, x.shape)],
        lambda i: x[[k if n == 1 else k % maximum(d, 1) for k, n, d in zip(i, counts, x.shape)]],
    )


@operator("Trilu")
def trilu(node: Node, x: Tensor, diagonal: Tensor | None = None) -> Tensor:
    require_rank(x, 2)
    upper = node.flag("upper")
    offset = 0 if diagonal is None else node.build.item(diagonal, "k")

    def element(i: Shape) -> Scalar:
        above = i[-1] - i[-2]
        return select(apply("le", offset, above) if upper else apply("le", above, offset), x[i], 0)

    return node.build.compute(x.shape, element)
