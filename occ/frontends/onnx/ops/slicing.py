"""Operators that take tensors apart and join them."""

from collections.abc import Sequence
from itertools import accumulate

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import (
    MAX_SIZE,
    Dim,
    Symbol,
    ceildiv,
    is_nonnegative,
    leaves,
    maximum,
    minimum,
    total,
)
from occ.ir.scalar import Tensor, equal, from_index, less, select
from occ.ops.axes import resolved_axes
from occ.ops.builder import Builder, from_end, replaced


@operator("Concat", since=4)
def concat(node: Node, *parts: Tensor) -> Tensor:
    return node.build.concat(parts, node.axis(parts[0].rank))


@operator("Slice")
def strided_slice(
    node: Node,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    build = node.build
    first, last = node.dims("starts", starts) or (), node.dims("ends", ends) or ()
    listed = resolved_axes(build, node.dims("axes", axes) or tuple(range(len(first))), x.rank)
    strides = node.dims("steps", steps) or (1,) * len(first)
    if not len(first) == len(last) == len(listed) == len(strides):
        raise OccError("its starts, ends, axes and steps differ in length")

    def along(axis: int, values: Sequence[Dim], default: Dim) -> Dim:
        result = from_index(default)
        for candidate, value in zip(listed, values):
            result = select(equal(candidate, axis), value, result)
        return build.dim(result)

    ranges = [
        _range(build, size, along(axis, first, 0), along(axis, last, size), along(axis, strides, 1))
        for axis, size in enumerate(x.shape)
    ]
    return build.compute(
        [count for _, _, count in ranges],
        lambda i: x[[start + k * step for k, (start, step, _) in zip(i, ranges)]],
    )


def forward_range(build: Builder, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim]:
    """The first subscript and the count of a slice with a positive step.

    A start past the end of the axis, or an end before its start, leaves the count 0 unclamped.
    """
    if isinstance(start, int) and abs(start) >= MAX_SIZE:
        start = size if start > 0 else 0
    if isinstance(end, int) and abs(end) >= MAX_SIZE:
        end = size if end > 0 else 0
    start, end = (
        minimum(maximum(x, -MAX_SIZE), MAX_SIZE) if _is_wide(x) else x for x in (start, end)
    )
    first = build.dim(select(less(start, 0), maximum(size + start, 0), start), signed=False)
    last = build.dim(select(less(end, 0), size + end, minimum(end, size)))
    return first, build.dim(from_index(maximum(ceildiv(last - first, maximum(step, 1)), 0)))


def _is_wide(x: Dim) -> bool:
    """Whether `x` may be so near the limits of int64 that a sum would wrap."""
    return any(isinstance(leaf, Symbol) and leaf.signed for leaf in leaves(x))


def _range(build: Builder, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    """The first subscript, the step and the count of a slice along one axis."""
    build.check(~equal(step, 0), "a step is 0")
    step = minimum(maximum(step, -MAX_SIZE), MAX_SIZE)
    if is_nonnegative(step - 1):
        first, count = forward_range(build, size, start, end, step)
        return first, step, count

    def position(given: Dim, low: Dim, high: Dim) -> Dim:
        if isinstance(given, int) and abs(given) >= MAX_SIZE:
            return high if given > 0 else minimum(low, high)
        return minimum(maximum(build.dim(from_end(from_index(given), size)), low), high)

    backward = build.dim(select(less(step, 0), 1, 0), signed=False)
    first = position(start, 0, size - backward)
    last = position(end, -backward, size - backward)
    span = build.dim(select(less(step, 0), first - last, last - first))
    count = maximum((span - 1) // maximum(maximum(step, -step), 1) + 1, 0)
    if not isinstance(step, int):
        count = build.dim(select(less(0, span), count, 0), signed=False)
    return first, step, build.dim(from_index(count))


@operator("Split", since=2)
def split(node: Node, x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    build, axis, count = node.build, node.axis(x.rank), node.output_count
    whole = x.shape[axis]
    sizes = node.integers("split", ()) if lengths is None else build.dims(lengths, "split", count)
    if node.has("num_outputs"):
        if sizes or node.integer("num_outputs") != count:
            raise OccError(f"'num_outputs' must be {count}, its number of outputs, and come alone")
        most = ceildiv(whole, count)
        sizes = (*[most] * (count - 1), whole - most * (count - 1))
    elif not sizes:
        sizes = (whole // count,) * count
    if len(sizes) != count:
        raise OccError(f"it has {count} outputs, but {len(sizes)} sizes")
    return split_along(build, x, axis, sizes)


def split_along(build: Builder, x: Tensor, axis: int, sizes: Sequence[Dim]) -> list[Tensor]:
    whole, summed = x.shape[axis], total(sizes)
    sizes = [build.size(size, "a part's size") for size in sizes]
    build.check(equal(summed, whole), "the parts add up to {}, but the axis has {}", summed, whole)

    def part(start: Dim, size: Dim) -> Tensor:
        shape = replaced(x.shape, axis, size)
        return build.compute(shape, lambda i: x[replaced(i, axis, start + i[axis])])

    return [part(start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]
