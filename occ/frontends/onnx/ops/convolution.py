"""Convolutions."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.matmul import widened_product
from occ.frontends.onnx.ops.windows import Window
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Operand, Scalar, Tensor, equal


@operator("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return add_channel_bias(node, convolve(node, x, w), bias)


def add_channel_bias(node: Node, x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    if bias.rank != 1:
        raise OccError(f"the bias must have rank 1, not {bias.rank}")
    node.build.same(bias.shape[0], x.shape[1], "the numbers of biases and of filters")
    return node.build.compute(x.shape, lambda i: x[i] + bias[i[1]])


def convolve(node: Node, x: Tensor, w: Tensor, padding: Operand = 0) -> Tensor:
    """Reads all of Conv's attributes."""
    build, groups = node.build, node.integer("group")
    if x.rank < 3 or w.rank != x.rank:
        raise OccError(f"the input and weights have ranks {x.rank} and {w.rank}")
    if groups < 1:
        raise OccError(f"'group' is {groups}")
    batch, (filters, depth), kernel = x.shape[0], w.shape[:2], w.shape[2:]
    if declared := node.integers("kernel_shape", ()):
        if len(declared) != len(kernel):
            raise OccError(
                f"'kernel_shape' is {list(declared)}, but the weights' is {list(kernel)}"
            )
        kernel = tuple(build.same(*pair, "the kernel's sizes") for pair in zip(declared, kernel))
    build.same(x.shape[1], depth * groups, "the channels of the input and of the weights")
    build.check(equal(filters % groups, 0), "{} filters do not make {} groups", filters, groups)
    window = Window.read(node, x.shape[2:], kernel)
    padded, share = window.pad(build, x, padding), filters // groups

    def term(n: Dim, group: Dim, member: Dim, place: Shape, k: Shape) -> Scalar:
        pixel = padded[(n, group * depth + k[0], *window.position(place, k[1:]))]
        return widened_product(pixel, w[(group * share + member, *k)])

    shape, taps = (batch, filters, *window.output), (depth, *kernel)
    if groups == 1:
        return build.reduce(shape, taps, "add", lambda i, k: term(i[0], 0, i[1], i[2:], k))
    if share == 1 and depth == 1:
        return build.reduce(shape, kernel, "add", lambda i, k: term(i[0], i[1], 0, i[2:], (0, *k)))
    grouped = (batch, groups, share, *window.output)
    result = build.reduce(grouped, taps, "add", lambda i, k: term(i[0], i[1], i[2], i[3:], k))
    return build.reshape(result, shape)
