"""Operators that give the same elements another shape or order."""

from collections.abc import Sequence
from itertools import accumulate

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir import index
from occ.ir.index import Dim, Shape, Symbol, is_nonnegative, product
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, from_index, less, select
from occ.ir.semantics import F64, I64
from occ.ops.axes import marked_axes, normal_axes
from occ.ops.builder import Builder, pick
from occ.ops.views import inferred_size

_SIZE_MISMATCH = "cannot reshape {} elements into a shape of {}"


@operator("Reshape", since=5)
def reshape(node: Node, x: Tensor, sizes: Tensor) -> Tensor:
    build = node.build
    wanted = build.dims(sizes, "the shape")
    copied = () if node.flag("allowzero") else x.shape
    from_data = any(isinstance(s, Symbol) and s.signed for d in wanted for s in index.leaves(d))
    if from_data and not all(dim == -1 or is_nonnegative(dim) for dim in wanted):
        shape = _shape_from_data(build, x, wanted, copied)
    else:
        shape = _shape_from_sizes(build, x, wanted, copied)
    build.check(equal(x.size, product(shape)), _SIZE_MISMATCH, x.size, product(shape))
    return build.reshape(x, shape)


def _shape_from_sizes(build: Builder, x: Tensor, wanted: Shape, copied: Shape) -> Shape:
    """Only a literal 0 or -1 is taken as special, which leaves computed sizes as they are."""
    if wanted.count(-1) > 1:
        raise OccError(f"the shape {list(wanted)} has more than one -1")
    shape = list(wanted)
    for axis, dim in enumerate(wanted):
        if dim == 0 and axis < len(copied):
            shape[axis] = copied[axis]
        elif dim != -1:
            shape[axis] = build.size(dim, "a dimension")
            if axis < len(copied) and dim != copied[axis]:
                message = "a computed dimension is 0, which would stand for the input's {}"
                build.check(less(0, dim) | equal(copied[axis], 0), message, copied[axis])
    if -1 in shape:
        shape[shape.index(-1)] = inferred_size(x.shape, [dim for dim in shape if dim != -1])
    return tuple(shape)


def _shape_from_data(build: Builder, x: Tensor, wanted: Shape, copied: Shape) -> Shape:
    sizes = [from_index(dim) for dim in wanted]
    sizes[: len(copied)] = [select(equal(new, 0), old, new) for new, old in zip(sizes, copied)]
    given, estimate, unknowns = from_index(1), cast(1, F64), from_index(0)
    for size in sizes:
        build.check(size >= -1, "a dimension is {}, which is negative", size)
        given *= apply("max", size, 0 - size)
        estimate *= cast(apply("max", size, 1), F64)
        unknowns += cast(equal(size, -1), I64)
    build.check(unknowns <= 1, "the shape has more than one -1")
    build.check(estimate <= float(index.MAX_SIZE), "the shape is too large")
    inferred = x.size / apply("max", given, 1)
    return tuple(build.dim(select(equal(size, -1), inferred, size), signed=False) for size in sizes)


@operator("Flatten")
def flatten(node: Node, x: Tensor) -> Tensor:
    axis = x.rank if node.integer("axis") == x.rank else node.axis(x.rank)
    return node.build.reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@operator("Squeeze")
def squeeze(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    build = node.build
    if not (axes := node.dims("axes", listed)):
        for dim in x.shape:
            if dim != 1:
                message = "with no axes given, a dimension that was left symbolic must not be 1"
                build.check(~equal(dim, 1), message)
        return build.reshape(x, [dim for dim in x.shape if dim != 1])
    removed = marked_axes(build, axes, x.rank)
    for dim, is_removed in zip(x.shape, removed):
        build.check(~is_removed | equal(dim, 1), "cannot squeeze a dimension of {}", dim)
    return build.reshape(x, without_axes(build, x.shape, removed, len(axes)))


@operator("Unsqueeze")
def unsqueeze(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    build = node.build
    if (axes := node.dims("axes", listed)) is None:
        raise OccError("attribute 'axes' is missing")
    added = marked_axes(build, axes, x.rank + len(axes))
    shape = [
        build.dim(select(is_added, 1, pick(x.shape, source)), signed=False)
        for is_added, source in zip(added, _unmarked_before(added))
    ]
    return build.reshape(x, shape)


def without_axes(build: Builder, shape: Shape, removed: Sequence[Scalar], count: int) -> Shape:
    """`shape` less the `count` axes that `marked_axes` marked."""
    kept = [from_index(0)] * (len(shape) - count)
    for dim, is_removed, place in zip(shape, removed, _unmarked_before(removed)):
        kept = [select(~is_removed & equal(place, k), dim, old) for k, old in enumerate(kept)]
    return tuple(build.dim(dim, signed=False) for dim in kept)


def _unmarked_before(marks: Sequence[Scalar]) -> list[Scalar]:
    return list(accumulate((cast(~mark, I64) for mark in marks), initial=from_index(0)))


@operator("Expand")
def expand(node: Node, x: Tensor, sizes: Tensor) -> Tensor:
    build = node.build
    wanted = [build.size(dim, "a dimension") for dim in build.dims(sizes, "the shape")]
    return build.broadcast_to(x, build.shape(build.broadcast(x.shape, wanted)))


@operator("Transpose")
def transpose(node: Node, x: Tensor) -> Tensor:
    order = normal_axes(node.integers("perm", range(x.rank)[::-1]), x.rank)
    if len(order) != x.rank:
        raise OccError(f"the permutation {list(order)} does not fit rank {x.rank}")
    return node.build.transpose(x, order)


@operator("DepthToSpace")
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), block = _image_and_block(node, x)
    depth = _blocks(node.build, channels, block * block)
    split: Shape
    if node.choice("mode", "DCR", "CRD") == "DCR":
        split, order = (batch, block, block, depth, height, width), (0, 3, 4, 1, 5, 2)
    else:
        split, order = (batch, depth, block, block, height, width), (0, 1, 4, 2, 5, 3)
    moved = node.build.transpose(node.build.reshape(x, split), order)
    return node.build.reshape(moved, (batch, depth, height * block, width * block))


@operator("SpaceToDepth")
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), block = _image_and_block(node, x)
    rows, columns = _blocks(node.build, height, block), _blocks(node.build, width, block)
    split = node.build.reshape(x, (batch, channels, rows, block, columns, block))
    depth_last = node.choice("mode", "DCR", "CRD") == "DCR"
    moved = node.build.transpose(split, (0, 3, 5, 1, 2, 4) if depth_last else (0, 1, 3, 5, 2, 4))
    return node.build.reshape(moved, (batch, channels * block * block, rows, columns))


def _image_and_block(node: Node, x: Tensor) -> tuple[Shape, int]:
    if x.rank != 4:
        raise OccError(f"its input must have rank 4, not {x.rank}")
    if (block := node.integer("blocksize")) < 1:
        raise OccError(f"the block size is {block}")
    return x.shape, block


def _blocks(build: Builder, dim: Dim, block: int) -> Dim:
    build.check(equal(dim % block, 0), "a dimension of {} is not a multiple of {}", dim, block)
    return dim // block
