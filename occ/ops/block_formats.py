"""Block formats, as data: where the fields of a block lie, and what they stand for.

An element is `scales * code + minimum`. Each field becomes a tensor of its own, which the passes
pack without knowing the format, so a new one needs only a row of `GGUF`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from occ.abi.element_types import FLOAT16, NAMED_TYPES
from occ.ir.conversions import decode
from occ.ir.index import Dim, Shape, product
from occ.ir.scalar import Scalar, Tensor, bitcast, cast, const, equal, less, select
from occ.ir.semantics import F32, I8, I32, U8, U16, U32
from occ.ops.builder import Builder, pick

Bytes = Callable[[Dim], Scalar]  # the byte at an offset in a block


@dataclass(frozen=True)
class Field:
    """A number for every `span` elements of a block, or for the whole block if that is None."""

    read: Callable[[Bytes, Dim], Scalar]  # the bits of the n-th
    value: Callable[[Scalar], Scalar]  # the float32 that they stand for
    span: int | None


@dataclass(frozen=True)
class BlockFormat:
    elements: int
    nbytes: int
    code: Field
    scales: tuple[Field, ...]  # multiplied together
    minimum: tuple[Field, ...] = ()  # likewise


def dequantized(build: Builder, data: Tensor, format: BlockFormat, shape: Shape) -> Tensor:
    """The elements of blocks that lie one after another. The caller has checked the sizes."""
    count = product(shape) // format.elements
    blocks = build.reshape(data, (count, format.nbytes))

    def reader(field: Field) -> Callable[[Shape], Scalar]:
        span = field.span or format.elements
        bits = build.compute(
            (count, format.elements // span),
            lambda i: field.read(lambda at: blocks[i[0], at], i[1]),
        )
        rows = build.reshape(bits, (*shape[:-1], shape[-1] // span))
        return lambda i: field.value(rows[(*i[:-1], i[-1] // span)])

    scaled, minimum = (
        list(map(reader, x)) for x in ((*format.scales, format.code), format.minimum)
    )

    def element(i: Shape) -> Scalar:
        value, least = (
            math.prod((factor(i) for factor in factors), start=const(1, F32))
            for factors in (scaled, minimum)
        )
        return value + least if minimum else value

    return build.compute(shape, element)


def unpacked(build: Builder, data: Tensor, bits: int) -> Tensor:
    """A byte for each code, where a byte of the last axis holds several, the first lowest."""
    if (each := 8 // bits) == 1:
        return data
    flat = build.reshape(data, (data.size,))
    codes = build.compute((data.size, each), lambda i: _part(flat[i[0]], i[1], bits))
    return build.reshape(codes, (*data.shape[:-1], data.shape[-1] * each))


def _part(byte: Scalar, number: Dim, bits: int) -> Scalar:
    return byte >> cast(number * bits, U8) & 2**bits - 1


def _integers(*planes: tuple[int, int, int], zero: int = 0, span: int = 1, skip: int = 0) -> Field:
    """A plane is (offset, bits, run), and the first holds the lowest bits of each integer.

    A run of bytes holds that many integers in its lowest bits, then as many in the next.
    """

    def read(byte: Bytes, number: Dim) -> Scalar:
        n, shift = number + skip, 0
        whole: Scalar = const(0, U8)
        for at, bits, run in planes:
            each = 8 // bits
            whole |= (
                _part(byte(at + n // (run * each) * run + n % run), n // run % each, bits) << shift
            )
            shift += bits
        return whole

    return Field(read, lambda x: cast(cast(x, I32) - zero, F32), span)


def _number(
    at: int, dtype: np.dtype, value: Callable[[Scalar], Scalar], span: int | None = None
) -> Field:
    def read(byte: Bytes, n: Dim) -> Scalar:
        size = dtype.itemsize
        return sum(
            (cast(byte(at + n * size + k), dtype) << 8 * k for k in range(size)), const(0, dtype)
        )

    return Field(read, value, span)


def _half(at: int) -> Field:
    return _number(at, U16, lambda x: decode(x, FLOAT16))


def _signed(at: int, span: int = 1) -> Field:
    return _number(at, I8, lambda x: cast(x, F32), span)


def _negated(field: Field) -> Field:
    return replace(field, value=lambda x: -field.value(x))


def _six_bits(which: int) -> Field:
    """Twelve bytes hold six bits of scale and six of minimum for each of eight groups."""

    def read(byte: Bytes, n: Dim) -> Scalar:
        own, spill = byte(4 + 4 * which + n % 4), byte(12 + n % 4)
        return select(less(n, 4), own & 63, spill >> 4 * which & 15 | own >> 6 << 4)

    return Field(read, lambda x: cast(x, F32), 32)


def _nonlinear(at: int) -> Field:
    levels = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
    options = [const(level, F32) for level in levels]
    return replace(_integers((at, 4, 16)), value=lambda x: pick(options, cast(x, I32)))


def _tiny_floats(at: int, run: int, factor: int) -> Field:
    def value(code: Scalar) -> Scalar:
        return factor * (decode(code, NAMED_TYPES["float4_e2m1fn"]) + 0.0)  # no negative zero

    return replace(_integers((at, 4, run)), value=value)


def _half_power(code: Scalar) -> Scalar:
    exponent = cast(code, I32)
    return bitcast(select(exponent < 2, 2**21 << exponent, exponent - 1 << 23), F32)


def _unsigned_float(code: Scalar) -> Scalar:
    value = decode(code & 127, NAMED_TYPES["float8_e4m3fn"])
    return select(equal(code, 127), 0, select(equal(code, 255), 480, value))


_SIGNS = replace(_integers((2, 1, 1)), value=lambda x: cast(cast(x, I32) * 2 - 1, F32))
_K_SCALES, _K_MINIMUM = (_half(0), _six_bits(0)), (_negated(_half(2)), _six_bits(1))

# All that need no large codebook.
GGUF = {
    "q1_0": BlockFormat(128, 18, _SIGNS, (_half(0),)),
    "q2_0": BlockFormat(64, 18, _integers((2, 2, 1), zero=1), (_half(0),)),
    "q4_0": BlockFormat(32, 18, _integers((2, 4, 16), zero=8), (_half(0),)),
    "q4_1": BlockFormat(32, 20, _integers((4, 4, 16)), (_half(0),), (_half(2),)),
    "q5_0": BlockFormat(32, 22, _integers((6, 4, 16), (2, 1, 1), zero=16), (_half(0),)),
    "q5_1": BlockFormat(32, 24, _integers((8, 4, 16), (4, 1, 1)), (_half(0),), (_half(2),)),
    "q8_0": BlockFormat(32, 34, _signed(2), (_half(0),)),
    "q8_1": BlockFormat(32, 36, _signed(4), (_half(0),)),
    "q2_k": BlockFormat(
        256,
        84,
        _integers((16, 2, 32)),
        (_half(80), _integers((0, 4, 16), span=16)),
        (_negated(_half(82)), _integers((0, 4, 16), span=16, skip=16)),
    ),
    "q3_k": BlockFormat(
        256,
        110,
        _integers((32, 2, 32), (0, 1, 32), zero=4),
        (_half(108), _integers((96, 4, 8), (104, 2, 4), zero=32, span=16)),
    ),
    "q4_k": BlockFormat(256, 144, _integers((16, 4, 32)), _K_SCALES, _K_MINIMUM),
    "q5_k": BlockFormat(256, 176, _integers((48, 4, 32), (16, 1, 32)), _K_SCALES, _K_MINIMUM),
    "q6_k": BlockFormat(
        256, 210, _integers((0, 4, 64), (128, 2, 32), zero=32), (_half(208), _signed(192, 16))
    ),
    "q8_k": BlockFormat(256, 292, _signed(4), (_number(0, U32, lambda x: bitcast(x, F32)),)),
    "iq4_nl": BlockFormat(32, 18, _nonlinear(2), (_half(0),)),
    "iq4_xs": BlockFormat(
        256, 136, _nonlinear(8), (_half(0), _integers((4, 4, 1), (2, 2, 1), zero=32, span=32))
    ),
    "tq2_0": BlockFormat(256, 66, _integers((0, 2, 32), zero=1), (_half(64),)),
    "mxfp4": BlockFormat(32, 17, _tiny_floats(1, 16, 2), (_number(0, U8, _half_power),)),
    "nvfp4": BlockFormat(64, 36, _tiny_floats(4, 8, 1), (_number(0, U8, _unsigned_float, 16),)),
}
