"""Operators that read at positions given by data."""

from collections.abc import Callable

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, equal, less, select
from occ.ir.semantics import I64, U64
from occ.ops.builder import Builder, from_end, replaced
from occ.ops.checks import require_rank, require_shape

Addressing = Callable[[Shape], Shape]


def element_addresses(build: Builder, x: Tensor, indices: Tensor, axis: int) -> Addressing:
    """Checks indices that each replace one subscript, and maps a place in them to one in `x`."""
    if indices.rank != x.rank:
        raise OccError(f"its data has rank {x.rank}, but its indices have rank {indices.rank}")
    for k, (used, whole) in enumerate(zip(indices.shape, x.shape)):
        if k != axis:
            message = "its indices have a dimension of {} where its data has {}"
            build.check(apply("le", used, whole), message, used, whole)
    subscript = build.check_indices(indices, x.shape[axis])
    return lambda i: replaced(i, axis, as_index(subscript(indices[i])))


def tuple_addresses(build: Builder, indices: Tensor, extents: Shape) -> Addressing:
    """Checks the tuples along the last axis of `indices`, and maps a tuple's place to its value."""

    def checked(k: int) -> Callable[[Scalar], Scalar]:
        column = build.compute(indices.shape[:-1], lambda i: indices[(*i, k)])
        return build.check_indices(column, extents[k])

    subscripts = [checked(k) for k in range(len(extents))]
    return lambda i: tuple(as_index(f(indices[(*i, k)])) for k, f in enumerate(subscripts))


def take(build: Builder, x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """The slices of `x` at a vector of positions that are known to be in range."""
    return build.compute(
        replaced(x.shape, axis, *positions.shape),
        lambda i: x[replaced(i, axis, as_index(positions[i[axis]]))],
    )


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    build, axis = node.build, node.axis(x.rank)
    subscript = build.check_indices(indices, x.shape[axis])
    end = axis + indices.rank

    def element(i: Shape) -> Scalar:
        return x[(*i[:axis], subscript(build.known(indices[i[axis:end]])), *i[end:])]

    return build.compute(replaced(x.shape, axis, *indices.shape), element)


@operator("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    address = element_addresses(node.build, x, indices, node.axis(x.rank))
    return node.build.compute(indices.shape, lambda i: x[address(i)])


@operator("GatherND")
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    build, shared = node.build, node.integer("batch_dims", 0)
    if not 0 <= shared < min(x.rank, indices.rank):
        raise OccError(f"batch_dims is {shared}, but the ranks are {x.rank} and {indices.rank}")
    if not isinstance(length := indices.shape[-1], int):
        raise OccError(f"the length of an index must be known at compile time, but is {length}")
    if (end := shared + length) > x.rank:
        raise OccError(f"an index has {length} parts, but there are {x.rank - shared} axes")
    for a, b in zip(x.shape[:shared], indices.shape):
        build.same(a, b, "the batch dimensions")
    address, split = tuple_addresses(build, indices, x.shape[shared:end]), indices.rank - 1
    return build.compute(
        (*indices.shape[:-1], *x.shape[end:]),
        lambda i: x[(*i[:shared], *address(i[:split]), *i[split:])],
    )


@operator("OneHot")
def one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    build, axis = node.build, node.axis(indices.rank + 1)
    classes = build.size(build.dim(build.item(depth, "the depth")), "the depth")
    build.check(equal(values.size, 2), "it takes 2 values, off and on, not {}", values.size)
    pair = build.reshape(values, (2,))

    def element(i: Shape) -> Scalar:
        hot = cast(indices[replaced(i, axis)], I64)
        hot = from_end(hot, classes) if node.version >= 11 else hot
        return select(equal(hot, i[axis]), build.known(pair[1]), build.known(pair[0]))

    shape = (*indices.shape[:axis], classes, *indices.shape[axis:])
    return build.compute(build.shape(shape), element)


@operator("ReverseSequence")
def reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    build, batch, time = node.build, node.integer("batch_axis"), node.integer("time_axis")
    if {batch, time} != {0, 1}:
        raise OccError(f"its batch and time axes must be 0 and 1, not {batch} and {time}")
    require_rank(x, 2)
    require_shape(build, lengths, [x.shape[batch]], "the sequence lengths")
    check_range(build, lengths, x.shape[time], "a sequence length")

    def element(i: Shape) -> Scalar:
        length = lengths[i[batch]]
        source = select(less(i[time], length), length - 1 - i[time], i[time])
        return x[replaced(i, time, as_index(source))]

    return build.compute(x.shape, element)


def check_range(build: Builder, values: Tensor, most: Dim, what: str) -> None:
    """Checks that int64 values all lie from 0 to `most`, which is not negative."""
    worst = build.reduce((), values.shape, "max", lambda _, k: cast(values[k], U64))[()]
    build.check(worst <= most, f"{what} is {{}}, which is out of the range 0 to {{}}", worst, most)
