"""Operations that extend a tensor, or fill a part of it."""

from collections.abc import Sequence

from occ.ir.index import MAX_SIZE, Dim, Shape, is_nonnegative, is_within, maximum, minimum
from occ.ir.scalar import (
    Operand,
    Scalar,
    Tensor,
    all_of,
    apply,
    equal,
    from_index,
    less,
    select,
    when,
    within,
)
from occ.ops.builder import Builder
from occ.ops.checks import require_rank
from occ.ops.limits import check_shape


def padded(
    build: Builder, x: Tensor, before: Shape, after: Shape, *, mode: str, value: Operand = 0
) -> Tensor:
    """`mode` is "constant", "reflect", "edge" or "wrap". A negative margin crops first."""
    for margin in (*before, *after):
        fits = apply("le", -MAX_SIZE, margin) & apply("le", margin, MAX_SIZE)
        build.check(fits, "a pad of {} is too large", margin)
    lines = list(zip(x.shape, before, after, strict=True))
    shape = build.shape([a + size + b for size, a, b in lines])
    if mode == "constant":
        return shifted(build, x, before, shape, value)
    for line in lines:
        _check_source(build, *line)
    return build.compute(shape, lambda i: x[[_source(mode, k, *line) for k, line in zip(i, lines)]])


def shifted(
    build: Builder,
    x: Tensor,
    offsets: Sequence[Dim],
    shape: Shape,
    value: Operand = 0,
    steps: Sequence[Dim] = (),
) -> Tensor:
    """`x`, spread out by `steps` and moved by `offsets`, on a canvas of `value` that crops it."""
    steps = steps or (1,) * x.rank
    if shape == x.shape and all(a == 0 and step == 1 for a, step in zip(offsets, steps)):
        return x

    def element(i: Shape) -> Scalar:
        places = [k - offset for k, offset in zip(i, offsets, strict=True)]
        aligned = [equal(k % step, 0) for k, step in zip(places, steps)]
        inside = all_of([*map(within, places, map(dilated, x.shape, steps)), *aligned])
        return when(inside, x[[k // step for k, step in zip(places, steps)]], value)

    check_shape(shape)
    return build.compute(shape, element)


def dilated(size: Dim, step: Dim) -> Dim:
    """The span of `size` elements that lie `step` apart."""
    span = (size - 1) * step + 1
    return span if step == 1 or is_nonnegative(span) else maximum(span, 0)


def triangle(build: Builder, x: Tensor, diagonal: Operand, *, upper: bool) -> Tensor:
    """Zeros the elements of each matrix that lie on the other side of a diagonal."""
    require_rank(x, 2)

    def element(i: Shape) -> Scalar:
        above = from_index(i[-1] - i[-2])
        return select(above >= diagonal if upper else above <= diagonal, x[i], 0)

    return build.compute(x.shape, element)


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
