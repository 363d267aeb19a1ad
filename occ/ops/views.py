"""Operations that take a part of a tensor, or give its elements another order."""

from collections.abc import Sequence
from itertools import accumulate

from occ.errors import OccError
from occ.ir import index
from occ.ir.index import (
    MAX_SIZE,
    Dim,
    Shape,
    Symbol,
    ceildiv,
    is_nonnegative,
    leaves,
    maximum,
    minimum,
    product,
    total,
)
from occ.ir.scalar import Scalar, Tensor, equal, from_index, less, select
from occ.ops.builder import Builder, from_end, replaced


def inferred_size(whole: Sequence[Dim], part: Sequence[Dim]) -> Dim:
    """The -1 of a reshape. Equal factors cancel first, so that they may be 0."""
    above, below = list(whole), []
    for dim in part:
        if dim in above:
            above.remove(dim)
        else:
            below.append(dim)
    size, divisor = product(above), product(below)
    exact = size // divisor if divisor != 0 else 0
    return exact if exact * divisor == size else size // index.maximum(divisor, 1)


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


def strided_range(
    build: Builder, size: Dim, start: Dim, end: Dim, step: Dim
) -> tuple[Dim, Dim, Dim]:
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


def _is_wide(x: Dim) -> bool:
    """Whether `x` may be so near the limits of int64 that a sum would wrap."""
    return any(isinstance(leaf, Symbol) and leaf.signed for leaf in leaves(x))


def slice_along(
    build: Builder, x: Tensor, axis: int, start: Dim, count: Dim, step: Dim = 1
) -> Tensor:
    """The caller has made sure that the slice is in range."""
    shape = replaced(x.shape, axis, count)
    return build.compute(shape, lambda i: x[replaced(i, axis, start + i[axis] * step)])


def slice_at(build: Builder, x: Tensor, axis: int, position: Dim) -> Tensor:
    """The result lacks the axis. The caller has made sure that the position is in range."""
    return build.compute(replaced(x.shape, axis), lambda i: x[(*i[:axis], position, *i[axis:])])


def split_along(build: Builder, x: Tensor, axis: int, sizes: Sequence[Dim]) -> list[Tensor]:
    whole, summed = x.shape[axis], total(sizes)
    sizes = [build.size(size, "a part's size") for size in sizes]
    build.check(equal(summed, whole), "the parts add up to {}, but the axis has {}", summed, whole)
    return [slice_along(build, x, axis, *span) for span in zip(accumulate(sizes, initial=0), sizes)]


def stacked(build: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    """Joins tensors along a new axis."""
    shapes = ((*x.shape[:axis], 1, *x.shape[axis:]) for x in parts)
    return build.concat(list(map(build.reshape, parts, shapes)), axis)


def flipped(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    def element(i: Shape) -> Scalar:
        return x[[x.shape[axis] - 1 - k if axis in axes else k for axis, k in enumerate(i)]]

    return build.compute(x.shape, element) if axes else x


def matrix_transpose(build: Builder, x: Tensor) -> Tensor:
    """Swaps the last two axes. A vector stays as it is."""
    order = list(range(x.rank))
    return build.transpose(x, order[:-2] + order[-2:][::-1])


def tiled(build: Builder, x: Tensor, counts: Sequence[Dim]) -> Tensor:
    counts = [build.size(count, "a repeat count") for count in counts]
    if len(counts) != x.rank:
        raise OccError(f"it has {len(counts)} repeat counts for rank {x.rank}")
    build.shape([*counts, *x.shape])
    return build.compute(
        [count * dim for count, dim in zip(counts, x.shape)],
        lambda i: x[[k if n == 1 else k % d for k, n, d in zip(i, counts, x.shape)]],
    )
