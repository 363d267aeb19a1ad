"""Lists of axes that may be known only at run time."""

from occ.frontends.onnx.builder import Builder, from_end
from occ.ir.index import Shape
from occ.ir.scalar import Scalar, all_of, equal, from_index, within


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
