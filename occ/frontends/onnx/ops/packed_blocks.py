"""DequantizePacked, for the GGUF block formats that need no large codebook."""

from collections.abc import Callable
from dataclasses import dataclass

from occ.abi.element_types import FLOAT16, NAMED_TYPES
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.conversions import decode
from occ.ir.index import Dim, product
from occ.ir.scalar import Scalar, Tensor, bitcast, cast, const, equal, less, select
from occ.ir.semantics import F32, I8, I32
from occ.ops.builder import pick
from occ.ops.checks import require_shape
from occ.ops.limits import check_shape

_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


@dataclass(frozen=True)
class _Block:
    """The bytes of one block, as seen from its element `k`. Fields are at offsets in bytes."""

    bytes: Tensor
    number: Dim
    k: Dim

    def whole(self, at: Dim, size: int = 1) -> Scalar:
        parts = (cast(self.bytes[self.number, at + k], I32) << 8 * k for k in range(size))
        return sum(parts, const(0, I32))

    def signed(self, at: Dim) -> Scalar:
        return cast(cast(self.bytes[self.number, at], I8), F32)

    def half(self, at: int) -> Scalar:
        return decode(self.whole(at, 2), FLOAT16)

    def field(self, at: int, bits: int, run: int, k: Dim | None = None) -> Scalar:
        """A run of bytes holds that many elements in its lowest bits, then the next in the next."""
        k, each = self.k if k is None else k, 8 // bits
        byte = self.whole(at + k // (run * each) * run + k % run)
        return byte >> cast(k // run % each * bits, I32) & 2**bits - 1


def _real(x: Scalar) -> Scalar:
    return cast(x, F32)


def _five_bits(b: _Block, at: int) -> Scalar:
    return b.field(at + 4, 4, 16) | b.field(at, 1, 1) << 4


def _nonlinear(code: Scalar) -> Scalar:
    return pick([const(x, F32) for x in _NONLINEAR], code)


def _tiny_float(code: Scalar) -> Scalar:
    return decode(code, NAMED_TYPES["float4_e2m1fn"]) + 0.0  # which has no negative zero


def _q2_k(b: _Block) -> Scalar:
    pair = b.whole(b.k // 16)
    return b.half(80) * _real(pair & 15) * _real(b.field(16, 2, 32)) - b.half(82) * _real(pair >> 4)


def _q3_k(b: _Block) -> Scalar:
    scale = b.field(96, 4, 8, b.k // 16) | b.field(104, 2, 4, b.k // 16) << 4
    return (
        b.half(108) * _real(scale - 32) * _real((b.field(32, 2, 32) | b.field(0, 1, 32) << 2) - 4)
    )


def _with_minimum(b: _Block, code: Scalar) -> Scalar:
    """Twelve bytes hold six bits of scale and six of minimum for each of eight groups."""
    group = b.k // 32

    def six_bits(which: int) -> Scalar:
        own, spill = b.whole(4 + 4 * which + group % 4), b.whole(12 + group % 4)
        return _real(select(less(group, 4), own & 63, spill >> 4 * which & 15 | own >> 6 << 4))

    return b.half(0) * six_bits(0) * _real(code) - b.half(2) * six_bits(1)


def _q6_k(b: _Block) -> Scalar:
    code = b.field(0, 4, 64) | b.field(128, 2, 32) << 4
    return b.half(208) * b.signed(192 + b.k // 16) * _real(code - 32)


def _iq4_xs(b: _Block) -> Scalar:
    scale = b.field(4, 4, 1, b.k // 32) | b.field(2, 2, 1, b.k // 32) << 4
    return b.half(0) * _real(scale - 32) * _nonlinear(b.field(8, 4, 16))


def _mxfp4(b: _Block) -> Scalar:
    exponent = b.whole(0)
    half_scale = select(exponent < 2, 2**21 << exponent, exponent - 1 << 23)
    return bitcast(half_scale, F32) * (2 * _tiny_float(b.field(1, 4, 16)))


def _nvfp4(b: _Block) -> Scalar:
    code = b.whole(b.k // 16)
    scale = decode(code & 127, NAMED_TYPES["float8_e4m3fn"])
    scale = select(equal(code, 127), 0, select(equal(code, 255), 480, scale))
    return scale * _tiny_float(b.field(4, 4, 8))


# The elements and the bytes in a block, and the value of an element.
_FORMATS: dict[str, tuple[int, int, Callable[[_Block], Scalar]]] = {
    "q1_0": (128, 18, lambda b: b.half(0) * _real(2 * b.field(2, 1, 1) - 1)),
    "q2_0": (64, 18, lambda b: b.half(0) * _real(b.field(2, 2, 1) - 1)),
    "q4_0": (32, 18, lambda b: b.half(0) * _real(b.field(2, 4, 16) - 8)),
    "q4_1": (32, 20, lambda b: b.half(0) * _real(b.field(4, 4, 16)) + b.half(2)),
    "q5_0": (32, 22, lambda b: b.half(0) * _real(_five_bits(b, 2) - 16)),
    "q5_1": (32, 24, lambda b: b.half(0) * _real(_five_bits(b, 4)) + b.half(2)),
    "q8_0": (32, 34, lambda b: b.half(0) * b.signed(2 + b.k)),
    "q8_1": (32, 36, lambda b: b.half(0) * b.signed(4 + b.k)),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda b: _with_minimum(b, b.field(16, 4, 32))),
    "q5_k": (256, 176, lambda b: _with_minimum(b, b.field(48, 4, 32) | b.field(16, 1, 32) << 4)),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b: bitcast(b.whole(0, 4), F32) * b.signed(4 + b.k)),
    "iq4_nl": (32, 18, lambda b: b.half(0) * _nonlinear(b.field(2, 4, 16))),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq2_0": (256, 66, lambda b: b.half(64) * _real(b.field(0, 2, 32) - 1)),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}
FORMATS = {f"gguf:{name}": format for name, format in _FORMATS.items()}


@operator("DequantizePacked", since=29)
def dequantize_packed(node: Node, x: Tensor) -> Result:
    build, type, shape = node.build, node.element_type("output_dtype"), node.integers("shape")
    elements, size, decode = FORMATS[node.choice("format", *FORMATS)]
    if not shape or type.held.kind != "f" or type.bits < 16:
        raise OccError(f"its result cannot be {type} {list(shape)}")
    check_shape(shape)
    if shape[-1] % elements:
        raise OccError(f"its last dimension must be a multiple of {elements}, not {shape[-1]}")
    count = product(shape) // elements
    require_shape(build, x, (count * size,), "the bytes")
    blocks = build.reshape(x, (count, size))
    y = build.compute((count, elements), lambda i: decode(_Block(blocks, *i)))
    return build.typed(build.reshape(y, shape), type)
