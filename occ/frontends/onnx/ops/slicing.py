"""Operators that take tensors apart and join them."""

from collections.abc import Sequence
from itertools import accumulate

from occ.errors import OccError
from occ.frontends.onnx.builder import Builder, from_end, replaced
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.axes import resolved_axes
from occ.frontends.onnx.registry import operator
from occ.ir.index import MAX_SIZE, Dim, ceildiv, maximum, minimum, total
from occ.ir.scalar import Tensor, equal, from_index, less, select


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


def _range(build: Builder, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    """The first subscript, the step and the count of a slice along one axis."""
    build.check(~equal(step, 0), "a step is 0")
    step = minimum(maximum(step, -MAX_SIZE), MAX_SIZE)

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
    return first, step, count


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
