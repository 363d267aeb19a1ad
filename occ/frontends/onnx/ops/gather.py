"""Operators that read at positions given by data."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape
from occ.ir.scalar import Scalar, Tensor, as_index, cast, equal, less, select
from occ.ir.semantics import I64
from occ.ops.builder import from_end, replaced
from occ.ops.checks import check_lengths, require_rank
from occ.ops.indexing import element_addresses, tuple_addresses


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
    check_lengths(build, lengths, x.shape[batch], x.shape[time], "the sequence lengths")

    def element(i: Shape) -> Scalar:
        length = lengths[i[batch]]
        source = select(less(i[time], length), length - 1 - i[time], i[time])
        return x[replaced(i, time, as_index(source))]

    return build.compute(x.shape, element)
