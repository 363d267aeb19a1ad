"""Operators that take tensors apart, join them and extend them."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import (
    Dim,
    ceildiv,
)
from occ.ir.scalar import Tensor
from occ.ops.axes import per_axis, resolved_axes
from occ.ops.padding import padded, triangle
from occ.ops.views import split_along, strided_range, tiled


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

    def along(axis: int, size: Dim) -> tuple[Dim, Dim, Dim]:
        given = zip((first, last, strides), (0, size, 1))
        return strided_range(
            build, size, *(build.dim(per_axis(listed, v, axis, d)) for v, d in given)
        )

    ranges = [along(axis, size) for axis, size in enumerate(x.shape)]
    return build.compute(
        [count for _, _, count in ranges],
        lambda i: x[[start + k * step for k, (start, step, _) in zip(i, ranges)]],
    )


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
    amounts = node.dims("pads", pads) or ()
    given = tuple(range(x.rank)) if listed is None else build.dims(listed, "axes")
    axes = resolved_axes(build, given, x.rank)
    if len(amounts) != 2 * len(axes):
        raise OccError(f"it has {len(amounts)} pads for {len(axes)} axes, not {2 * len(axes)}")
    before, after = (
        tuple(build.dim(per_axis(axes, side, axis, 0)) for axis in range(x.rank))
        for side in (amounts[: len(axes)], amounts[len(axes) :])
    )
    return padded(build, x, before, after, mode=mode, value=value)


@operator("Tile", since=6)
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    return tiled(node.build, x, node.build.dims(repeats, "the repeats"))


@operator("Trilu")
def trilu(node: Node, x: Tensor, diagonal: Tensor | None = None) -> Tensor:
    offset = 0 if diagonal is None else node.build.item(diagonal, "k")
    return triangle(node.build, x, offset, upper=node.flag("upper"))
