"""DequantizePacked, for GGUF's block formats."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.index import product
from occ.ir.scalar import Tensor
from occ.ops.block_formats import GGUF, dequantized
from occ.ops.checks import require_shape
from occ.ops.limits import check_shape

FORMATS = {f"gguf:{name}": format for name, format in GGUF.items()}


@operator("DequantizePacked", since=29)
def dequantize_packed(node: Node, x: Tensor) -> Result:
    build, type, shape = node.build, node.element_type("output_dtype"), node.integers("shape")
    format = FORMATS[node.choice("format", *FORMATS)]
    if not shape or type.held.kind != "f" or type.bits < 16:
        raise OccError(f"its result cannot be {type} {list(shape)}")
    check_shape(shape)
    if shape[-1] % format.elements:
        cause = f"must be a multiple of {format.elements}, not {shape[-1]}"
        raise OccError(f"its last dimension {cause}")
    require_shape(build, x, (product(shape) // format.elements * format.nbytes,), "the bytes")
    return build.typed(dequantized(build, x, format, shape), type)
