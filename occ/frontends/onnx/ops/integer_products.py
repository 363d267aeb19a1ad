"""Matrix products and convolutions of quantised tensors.

The contraction multiplies the 8-bit elements as they are, which is what dot-product instructions
take. The zero points follow from sum((a - p)(b - q)) = sum(ab) - p sum(b) - q (sum(a) - n p).
"""

from collections.abc import Sequence

import numpy as np

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.convolution import add_channel_bias, convolve
from occ.frontends.onnx.ops.matmul import matrix_product
from occ.frontends.onnx.ops.quantization import quantized
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, product
from occ.ir.scalar import Scalar, Tensor, cast
from occ.ir.semantics import F32, I32
from occ.ir.weights import Weight
from occ.ops.builder import Builder, Value, broadcast_load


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
    build = node.build
    padding = build.item(x_zero, "the input's zero point") if x_zero else 0
    sums = convolve(node, x, w, padding)
    filter_sums = window_sums = None
    if x_zero := _unless_zero(build, x_zero):
        x_zero = build.reshape(x_zero, ())
        filter_sums = _by_filter(build, _sums(build, w, range(1, w.rank)), sums)
    if w_zero := _unless_zero(build, w_zero):
        w_zero = _by_filter(build, w_zero, sums)
        groups = node.integer("group")
        by_group = convolve(node, x, build.full((groups, *w.shape[1:]), 1, w.dtype), padding)
        share = w.shape[0] // groups
        window_sums = build.compute(
            sums.shape, lambda i: by_group[(i[0], i[1] // share if groups > 1 else 0, *i[2:])]
        )
    return _corrected(build, sums, product(w.shape[1:]), x_zero, w_zero, window_sums, filter_sums)


@operator("QLinearConv", since=10)
def quantized_conv(node: Node, *inputs: Tensor) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    build, type = node.build, node.input_type(7)
    sums = conv_integer(node, x, w, x_zero, w_zero)
    sums = add_channel_bias(node, sums, bias[0] if bias else None)
    x_scale = build.full((), build.item(x_scale, "the input's scale"))
    scales = x_scale, _by_filter(build, w_scale, sums)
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
        a_zero, b_zero = _unless_zero(build, a_zero), _unless_zero(build, b_zero)
        a_zero, b_zero = a_zero and self.by_row(a_zero), b_zero and self.by_column(b_zero)
        if F32 in (a.dtype, b.dtype):
            return matrix_product(build, _centred(build, a, a_zero), _centred(build, b, b_zero))
        sums = matrix_product(build, a, b)
        row_sums = b_zero and _sums(build, a, [a.rank - 1])
        column_sums = a_zero and _sums(build, b, [b.rank - 2])
        return _corrected(build, sums, a.shape[-1], a_zero, b_zero, row_sums, column_sums)

    def squeezed(self, y: Tensor) -> Tensor:
        *batch, rows, columns = y.shape
        kept = [rows] * self._has_rows + [columns] * self._has_columns
        return self._build.reshape(y, (*batch, *kept))


def _fitted(build: Builder, x: Tensor, shape: Shape) -> Tensor:
    """Scales or zero points, checked to broadcast to `shape`. A single one stays single."""
    return build.reshape(x, ()) if x.size == 1 else build.broadcast_to(x, shape)


def _by_filter(build: Builder, x: Tensor, result: Tensor) -> Tensor:
    spatial = (1,) * (result.rank - 2)
    return _fitted(build, build.reshape(x, (x.size, *spatial)), (result.shape[1], *spatial))


def _unless_zero(build: Builder, zero: Tensor | None) -> Tensor | None:
    known = None if zero is None else build.array(zero)
    return None if known is not None and not known.any() else zero


def _centred(build: Builder, x: Tensor, zero: Tensor | None) -> Tensor:
    if zero is None:
        return build.map(lambda x: cast(x, F32), x)
    return build.map(lambda x, zero: cast(x, F32) - cast(zero, F32), x, zero)


def _sums(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The sums along `axes`, which stay with size 1."""
    if (weight := build.weight(x)) is None:
        return build.reduce_axes(build.map(lambda x: cast(x, I32), x), axes, "add")

    def load() -> np.ndarray:
        return weight.load().sum(tuple(axes), I32, keepdims=True)

    shape = tuple(1 if axis in axes else size for axis, size in enumerate(weight.shape))
    return build.constant(Weight(f"{weight.name}_sums", I32, shape, load))


def _corrected(
    build: Builder,
    sums: Tensor,
    depth: Dim,
    a_zero: Tensor | None,
    b_zero: Tensor | None,
    a_sums: Tensor | None,
    b_sums: Tensor | None,
) -> Tensor:
    """Applies the zero points. Each comes with the sums of the other operand."""

    def element(i: Shape) -> Scalar:
        def at(x: Tensor | None) -> Scalar:
            return cast(broadcast_load(x, i, sums.shape) if x else 0, I32)

        result = sums[i] - at(a_zero) * at(b_sums) if a_zero else sums[i]
        return result - at(b_zero) * (at(a_sums) - at(a_zero) * depth) if b_zero else result

    return build.compute(sums.shape, element) if a_zero or b_zero else sums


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
