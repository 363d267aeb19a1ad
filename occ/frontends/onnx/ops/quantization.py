"""Conversions between real numbers and their quantised form."""

from collections.abc import Callable

from onnx import TensorProto

from occ.abi.element_types import ElementType, native_type
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.conversions import to_type
from occ.ir.encodings import Rounding
from occ.ir.index import Shape, ceildiv
from occ.ir.scalar import Scalar, Tensor, apply, equal, select
from occ.ir.semantics import F32, F64, U8
from occ.ops.builder import Value, replaced
from occ.ops.quantization import dequantized, quantized

_REAL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)


@operator("QuantizeLinear", since=10)
def quantize(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Value:
    type = node.element_type("output_dtype", node.input_type(2) if zero else native_type(U8))
    if zero and type is not node.input_type(2):
        raise OccError(f"'output_dtype' is {type}, but the zero point is {node.input_type(2)}")
    if type.bits > 16 or type.code in (*_REAL_TYPES, TensorProto.BOOL, TensorProto.FLOAT8E8M0):
        raise OccError(f"{type} is not a quantised type")
    precision, rounding = _precision(node), Rounding(node.flag("saturate", True))
    scale_at, zero_at = _spread(node, scale, x.shape), zero and _spread(node, zero, x.shape)

    def operand(position: int, value: Scalar) -> Scalar:
        return value if node.input_type(position) is precision else to_type(value, precision)

    def element(i: Shape) -> Scalar:
        steps = to_type(operand(0, x[i]) / operand(1, scale_at(i)), precision)
        return quantized(steps, zero_at(i) if zero_at else None, type, rounding)

    return node.build.exact(node.build.compute(x.shape, element), type)


def _precision(node: Node) -> ElementType:
    """The type of the division: the scale's, if that is one in which a quotient can be held."""
    scale = node.input_type(1)
    wide = native_type(F32 if scale.held == F32 else F64)
    precision = node.element_type("precision", scale if scale.code in _REAL_TYPES else wide)
    if precision.code not in (*_REAL_TYPES, TensorProto.DOUBLE):
        raise OccError(f"it cannot divide with the precision of {precision}")
    return precision


@operator("DequantizeLinear", since=10)
def dequantize(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Value:
    type = node.element_type("output_dtype", node.input_type(1))
    if type.code not in _REAL_TYPES:
        raise OccError(f"its output cannot be {type}")
    scale_at, zero_at = _spread(node, scale, x.shape), zero and _spread(node, zero, x.shape)

    def element(i: Shape) -> Scalar:
        return dequantized(x[i], zero_at(i) if zero_at else None, scale_at(i))

    return node.build.typed(node.build.compute(x.shape, element), type)


def _spread(node: Node, given: Tensor, shape: Shape) -> Callable[[Shape], Scalar]:
    """Finds each element's scale or zero point: one for the tensor, for a slice or for a block."""
    build, block, rank = node.build, node.integer("block_size", 0), len(shape)
    has_axis = node.version >= 13 and (rank > 1 or node.integer("axis") != 1)
    node.ignore("axis")
    if block < 0:
        raise OccError(f"'block_size' is {block}")
    if given.size == 1 or not (has_axis or block):
        value = build.item(given, "a scale or zero point for the whole tensor")
        return lambda _: value
    axis = node.axis(rank)
    if given.rank != (rank if block else 1):
        wanted = f"{rank}, as the input" if block else "0 or 1, without 'block_size'"
        raise OccError(f"a scale or zero point has rank {given.rank}, but must have rank {wanted}")
    if not block:
        line = build.broadcast_to(given, (shape[axis],))
        return lambda i: line[i[axis]]
    blocks = replaced(shape, axis, ceildiv(shape[axis], block))
    for have, want in zip(given.shape, blocks):
        build.same(have, want, "the numbers of scales or zero points and of blocks")
    return lambda i: given[replaced(i, axis, i[axis] // block)]


@operator("DynamicQuantizeLinear", since=11)
def quantize_dynamically(node: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    build, type = node.build, native_type(U8)

    def extreme(side: str) -> Scalar:
        return apply(side, build.reduce((), (x.size,), side, lambda _, k: flat[k])[()], 0)

    flat = build.reshape(x, (x.size,))
    low, high = extreme("min"), extreme("max")
    scale = build.full((), select(equal(low, high), 1, (high - low) / 255))
    zero = build.full((), quantized(-low / scale[()], None, type))
    return build.map(lambda x: quantized(x / scale[()], zero[()], type), x), scale, zero
