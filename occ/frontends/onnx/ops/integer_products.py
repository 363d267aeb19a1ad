"""Matrix products and convolutions of quantised tensors."""

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.convolution import read_convolution
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape
from occ.ir.scalar import Tensor, cast
from occ.ir.semantics import F32
from occ.ops.builder import Builder, Value, broadcast_load
from occ.ops.convolution import add_channel_bias, correlate
from occ.ops.products import matrix_product
from occ.ops.quantization import quantized


@operator("MatMulInteger", since=10)
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    operands = Matrices(node.build, a, b)
    return operands.squeezed(operands.product(a_zero, b_zero))


@operator("QLinearMatMul", since=10)
def quantized_matmul(node: Node, *inputs: Tensor) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    build, operands, type = node.build, Matrices(node.build, a, b), node.input_type(7)
    sums = operands.product(a_zero, b_zero)
    scales = operands.by_row(a_scale), operands.by_column(b_scale)
    y = requantized(build, sums, scales, y_scale, y_zero, type)
    return build.exact(operands.squeezed(y), type)


@operator("ConvInteger", since=10)
def conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    build, (window, groups) = node.build, read_convolution(node, x, w)
    padding = build.item(x_zero, "the input's zero point") if x_zero else 0
    zeros = (
        x_zero and build.reshape(x_zero, ()),
        w_zero and _by_filter(build, w_zero, w, w.rank - 1),
    )
    return correlate(build, window.pad(build, x, padding), w, window, groups=groups, zeros=zeros)


@operator("QLinearConv", since=10)
def quantized_conv(node: Node, *inputs: Tensor) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    build, type = node.build, node.input_type(7)
    sums = conv_integer(node, x, w, x_zero, w_zero)
    sums = add_channel_bias(build, sums, bias[0] if bias else None)
    x_scale = build.full((), build.item(x_scale, "the input's scale"))
    scales = x_scale, _by_filter(build, w_scale, w, w.rank - 2)
    return build.exact(requantized(build, sums, scales, y_scale, y_zero, type), type)


class Matrices:
    """The operands of a product, with a vector taken as one row or one column."""

    def __init__(self, build: Builder, a: Tensor, b: Tensor) -> None:
        if not (a.rank and b.rank):
            raise OccError("a scalar has no matrix product")
        self._build, self._has_rows, self._has_columns = build, a.rank > 1, b.rank > 1
        self._a = a if self._has_rows else build.reshape(a, (1, *a.shape))
        self._b = b if self._has_columns else build.reshape(b, (*b.shape, 1))

    def by_row(self, x: Tensor) -> Tensor:
        x = self._build.reshape(x, (*x.shape, 1)) if x.rank == 1 else x
        return _fitted(self._build, x, (*self._a.shape[:-1], 1))

    def by_column(self, x: Tensor) -> Tensor:
        return _fitted(self._build, x, (*self._b.shape[:-2], 1, self._b.shape[-1]))

    def product(self, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
        build, a, b = self._build, self._a, self._b
        zeros = a_zero and self.by_row(a_zero), b_zero and self.by_column(b_zero)
        if F32 not in (a.dtype, b.dtype):
            return matrix_product(build, a, b, zeros)
        a, b = (_centred(build, x, zero) for x, zero in zip((a, b), zeros))
        return matrix_product(build, a, b)

    def squeezed(self, y: Tensor) -> Tensor:
        *batch, rows, columns = y.shape
        kept = [rows] * self._has_rows + [columns] * self._has_columns
        return self._build.reshape(y, (*batch, *kept))


def _fitted(build: Builder, x: Tensor, shape: Shape) -> Tensor:
    """Scales or zero points, checked to broadcast to `shape`. A single one stays single."""
    return build.reshape(x, ()) if x.size == 1 else build.broadcast_to(x, shape)


def _by_filter(build: Builder, x: Tensor, w: Tensor, axes_after: int) -> Tensor:
    ones = (1,) * axes_after
    return _fitted(build, build.reshape(x, (x.size, *ones)), (w.shape[0], *ones))


def _centred(build: Builder, x: Tensor, zero: Tensor | None) -> Tensor:
    """For 8-bit floats, which no instruction multiplies as they are."""
    x = build.converted(x, F32)
    return build.map(lambda x, zero: x - cast(zero, F32), x, zero) if zero else x


def requantized(
    build: Builder,
    sums: Tensor,
    scales: tuple[Tensor, Tensor],
    y_scale: Tensor,
    y_zero: Tensor,
    type: ElementType,
) -> Tensor:
    divisor = build.item(y_scale, "the output's scale")
    zero = build.item(y_zero, "the output's zero point")
    factors = build.map(lambda a, b: a * b / divisor, *scales)
    return build.compute(
        sums.shape,
        lambda i: quantized(
            cast(sums[i], F32) * broadcast_load(factors, i, sums.shape), zero, type
        ),
    )
