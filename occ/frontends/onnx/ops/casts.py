"""Changes of element type."""

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.conversions import decode, encode, to_type
from occ.ir.encodings import Rounding
from occ.ir.scalar import Tensor, bitcast
from occ.ops.builder import Value


@operator("Cast", since=6)
def cast(node: Node, x: Tensor) -> Value:
    return _convert(node, x, node.element_type("to"))


@operator("CastLike")
def cast_like(node: Node, x: Tensor, _: Tensor) -> Value:
    return _convert(node, x, node.input_type(1))


@operator("BitCast")
def bit_cast(node: Node, x: Tensor) -> Value:
    old, new = node.input_type(0), node.element_type("to")
    if old.bits != new.bits:
        raise OccError(f"{old} has {old.bits} bits, but {new} has {new.bits}")
    result = node.build.map(lambda x: decode(bitcast(encode(x, old), new.stored), new), x)
    return node.build.exact(result, new)


def _convert(node: Node, x: Tensor, type: ElementType) -> Value:
    rounding = Rounding(
        node.flag("saturate", True), node.choice("round_mode", "up", "down", "nearest")
    )
    if type is not node.input_type(0) and (type.encoding or type.held != x.dtype):
        x = node.build.map(lambda x: to_type(x, type, rounding), x)
    return node.build.exact(x, type)
