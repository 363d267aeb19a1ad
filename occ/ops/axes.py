"""Axes that may count from the end, and lists of them that may be known only at run time."""

from collections.abc import Sequence

from occ.errors import OccError
from occ.ir.index import Dim, Shape, product
from occ.ir.scalar import Scalar, all_of, equal, from_index, select, within
from occ.ops.builder import Builder, from_end, pick


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise OccError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normal_axes(axes: Shape, rank: int) -> tuple[int, ...]:
    """Distinct axes, counted from the front."""
    normal = tuple(normal_axis(axis, rank) for axis in axes if isinstance(axis, int))
    if len(normal) < len(axes):
        raise OccError("its axes must be known at compile time")
    if len(set(normal)) < len(normal):
        raise OccError(f"the axes {list(axes)} repeat")
    return normal


def resolved_axes(build: Builder, axes: Shape, rank: int) -> list[Scalar]:
    """The axes counted from the front, checked to be in range and distinct."""
    resolved: list[Scalar] = []
    for axis in axes:
        normal = from_end(from_index(axis), rank)
        build.check(within(normal, rank), "axis {} is out of range for rank {}", axis, rank)
        build.check(all_of([~equal(normal, other) for other in resolved]), "axis {} repeats", axis)
        resolved.append(normal)
    return resolved


def marked_axes(build: Builder, axes: Shape, rank: int) -> list[Scalar]:
    """For each axis of a tensor, whether it is listed: a `Const` if the list is known."""
    resolved = resolved_axes(build, axes, rank)
    return [~all_of([~equal(axis, k) for axis in resolved]) for k in range(rank)]


def per_axis(axes: Sequence[Scalar], values: Sequence[Dim], axis: int, default: Dim) -> Scalar:
    """The value that is paired with `axis` in a list of resolved axes."""
    result = from_index(default)
    for candidate, value in zip(axes, values, strict=True):
        result = select(equal(candidate, axis), value, result)
    return result


def around_axis(build: Builder, shape: Shape, axis: Dim | Scalar) -> Shape:
    """`shape` as three sizes: all that is before a resolved axis, the axis, and all after it."""
    splits = [(product(shape[:k]), dim, product(shape[k + 1 :])) for k, dim in enumerate(shape)]
    return tuple(build.dim(pick(options, axis), signed=False) for options in zip(*splits))
