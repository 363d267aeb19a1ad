"""The operators that ONNX Runtime's quantisers add to the standard ones."""

from functools import partial

from occ.errors import OccError
from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.fused import plus
from occ.frontends.onnx.ops.integer_products import Matrices, requantized
from occ.frontends.onnx.ops.quantization import quantize_dynamically
from occ.frontends.onnx.registry import Result, operator
from occ.ir.index import Shape, ceildiv, product
from occ.ir.scalar import Scalar, Tensor, as_index, cast, equal, when, within
from occ.ir.semantics import F32, I32, I64, U8
from occ.ops.activations import leaky_relu, sigmoid
from occ.ops.block_formats import unpacked
from occ.ops.builder import from_end, replaced
from occ.ops.checks import require_rank, require_shape
from occ.ops.padding import shifted
from occ.ops.products import matrix_product
from occ.ops.quantization import quantized

_INT8_ACCURACY = 4  # the lowest of MatMulNBits's levels


def _shaped(node: Node, x: Tensor, shape: Shape, what: str) -> Tensor:
    """These operands come flat or in rows."""
    message = f"{what} must have {{}} elements, not {{}}"
    node.build.check(equal(x.size, product(shape)), message, product(shape), x.size)
    return node.build.reshape(x, shape)


def _read_blocking(node: Node) -> tuple[int, int]:
    bits, block = node.integer("bits"), node.integer("block_size")
    if bits not in (2, 4, 8) or block < 4 or block & (block - 1):
        raise OccError(f"it cannot have blocks of {block} elements of {bits} bits")
    return bits, block


@operator("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    node: Node,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    _: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    build, (bits, block) = node.build, _read_blocking(node)
    depth, columns = build.shape((node.integer("K"), node.integer("N")))
    node.refuse_inputs("g_idx")
    require_rank(a, 1)
    build.same(a.shape[-1], depth, "the inner dimensions")
    blocks = ceildiv(depth, block)
    codes = unpacked(build, _shaped(node, b, (columns, blocks * block * bits // 8), "B"), bits)
    scales = _shaped(node, scales, (columns, blocks), "the scales")
    if zeros is not None and zeros.dtype == U8:
        zeros = _shaped(node, zeros, (columns, ceildiv(blocks * bits, 8)), "the zero points")
        zeros = unpacked(build, zeros, bits)
    elif zeros is not None:
        zeros = _shaped(node, zeros, (columns, blocks), "the zero points")

    def weight(i: Shape) -> Scalar:
        place = (i[1], i[0] // block)
        zero = 2 ** (bits - 1) if zeros is None else zeros[place]
        return (cast(codes[i[::-1]], a.dtype) - cast(zero, a.dtype)) * scales[place]

    # The last block is filled up with zeros, so that all are alike.
    if (whole := blocks * block) != depth:
        a = shifted(build, a, (0,) * a.rank, (*a.shape[:-1], whole), 0)
    may_round = node.integer("accuracy_level", 0) == _INT8_ACCURACY
    weights = build.compute((whole, columns), weight)
    return plus(node, matrix_product(build, a, weights, may_round=may_round), bias)


@operator("GatherBlockQuantized", domain=MICROSOFT)
def gather_blocks(
    node: Node, x: Tensor, indices: Tensor, scales: Tensor, zeros: Tensor | None = None
) -> Tensor:
    """Unlike Gather, it gives zeros for an index that is out of range."""
    build, (bits, block) = node.build, _read_blocking(node)
    axis, blocked = (node.axis(x.rank, name=f"{name}_axis") for name in ("gather", "quantize"))
    is_packed = node.input_type(0).name == "uint8"
    each = 8 // bits if is_packed else 1
    whole = (*x.shape[:-1], x.shape[-1] * each)
    blocks = replaced(whole, blocked, ceildiv(whole[blocked], block))
    require_shape(build, scales, blocks, "the scales")
    if zeros is not None:
        require_shape(build, zeros, (*blocks[:-1], ceildiv(blocks[-1], each)), "the zero points")

    if is_packed:
        x, zeros = unpacked(build, x, bits), zeros and unpacked(build, zeros, bits)

    def element(i: Shape) -> Scalar:
        end = axis + indices.rank
        row = from_end(cast(indices[i[axis:end]], I64), whole[axis])
        source = (*i[:axis], as_index(row), *i[end:])
        place = replaced(source, blocked, source[blocked] // block)
        zero = cast(zeros[place], I32) if zeros else 2 ** (bits - 1) * is_packed
        value = cast(cast(x[source], I32) - zero, scales.dtype) * scales[place]
        return when(within(row, whole[axis]), value, 0)

    return build.compute(replaced(whole, axis, *indices.shape), element)


@operator("MatMulIntegerToFloat", domain=MICROSOFT)
def scaled_integer_product(
    node: Node,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    operands = Matrices(node.build, a, b)
    sums = operands.product(a_zero, b_zero)
    scales = node.build.broadcast_to(a_scale, sums.shape), operands.by_column(b_scale)
    y = node.build.map(lambda total, a, b: cast(total, a.dtype) * (a * b), sums, *scales)
    return plus(node, operands.squeezed(y), bias)


@operator("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_product(
    node: Node,
    x: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    a, a_scale, a_zero = quantize_dynamically(node, x)
    return scaled_integer_product(node, a, b, a_scale, b_scale, a_zero, b_zero, bias)


@operator("QGemm", domain=MICROSOFT)
def quantized_gemm(node: Node, *inputs: Tensor) -> Result:
    a, a_scale, a_zero, b, b_scale, b_zero, *rest = inputs
    build, (bias, y_scale, y_zero) = node.build, [*rest, None, None, None][:3]

    def matrix(x: Tensor, side: str) -> Tensor:
        require_shape(build, x, (None, None), side)
        return build.transpose(x, (1, 0)) if node.flag(f"trans{side}") else x

    operands = Matrices(build, matrix(a, "A"), matrix(b, "B"))
    sums = plus(node, operands.product(a_zero, b_zero), bias)
    factor = build.full((), build.item(a_scale, "A's scale") * node.real("alpha"))
    scales = factor, operands.by_column(b_scale)
    if y_scale is None or y_zero is None:
        return build.map(lambda total, a, b: cast(total, F32) * (a * b), sums, *scales)
    return requantized(build, sums, scales, y_scale, y_zero, node.input_type(8))


def _read_scale(node: Node, scale: Tensor, zero: Tensor | None = None) -> tuple[Scalar, Scalar]:
    middle = node.build.item(zero, "a zero point") if zero else 0
    return node.build.item(scale, "a scale"), cast(middle, F32)


def _real(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    step, middle = _read_scale(node, scale, zero)
    return node.build.map(lambda x: (cast(x, F32) - middle) * step, x)


def _stored(node: Node, y: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    step = node.build.item(scale, "a scale")
    middle = node.build.item(zero, "a zero point") if zero else None
    return node.build.map(lambda y: quantized(y / step, middle, node.input_type(0)), y)


@operator("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def quantized_binary(node: Node, *inputs: Tensor) -> Tensor:
    """The zero point is added before rounding, which decides the ties."""
    combine = Scalar.__add__ if node.op_type == "QLinearAdd" else Scalar.__mul__
    y = node.build.map(combine, _real(node, *inputs[:3]), _real(node, *inputs[3:6]))
    step, middle = _read_scale(node, *inputs[6:])
    return node.build.map(lambda y: quantized(y / step + middle, None, node.input_type(0)), y)


@operator("QLinearSigmoid", domain=MICROSOFT)
def quantized_sigmoid(node: Node, *inputs: Tensor) -> Tensor:
    return _stored(node, node.build.map(sigmoid, _real(node, *inputs[:3])), *inputs[3:])


@operator("QLinearLeakyRelu", domain=MICROSOFT)
def quantized_leaky_relu(node: Node, *inputs: Tensor) -> Tensor:
    y = node.build.map(partial(leaky_relu, slope=node.real("alpha")), _real(node, *inputs[:3]))
    return _stored(node, y, *inputs[3:])


@operator("QLinearGlobalAveragePool", domain=MICROSOFT)
def quantized_average(
    node: Node, x: Tensor, scale: Tensor, zero: Tensor | None, *output: Tensor
) -> Tensor:
    """The sum is of integers, and is scaled once."""
    require_rank(x, 2)
    build, (step, middle) = node.build, _read_scale(node, scale, zero)
    axes = range(1, x.rank - 1) if node.flag("channels_last") else range(2, x.rank)
    sums = build.reduce_axes(build.map(lambda x: cast(x, I32) - cast(middle, I32), x), axes, "add")
    new_step, new_middle = _read_scale(node, *output)
    factor = step / (new_step * product([x.shape[axis] for axis in axes]))
    return build.map(
        lambda n: quantized(cast(n, F32) * factor, new_middle, node.input_type(0)), sums
    )
