"""Dot-product instructions, which add several narrow products to each 32-bit lane at once."""

from dataclasses import dataclass

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.ir import arith, mlir
from occ.ir.index import Dim
from occ.ir.mlir import Value, ir
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, Scalar, bitcast, cast, is_op
from occ.ir.semantics import F32, I8, I16, I32, U8, U16, U32
from occ.targets import TargetArch

BF16_BITS = U16  # a graph holds a bfloat16 as the high half of a float32's bits


@dataclass(frozen=True)
class Dot:
    feature: str
    vector_bytes: int
    left: np.dtype
    right: np.dtype
    intrinsic: str
    accumulates: bool = True

    @property
    def total(self) -> np.dtype:
        return F32 if self.left == BF16_BITS else I32

    @property
    def group(self) -> int:
        """The steps of the reduction that one instruction takes."""
        return 4 // self.left.itemsize


# Better ones first. x86's pmaddubsw is absent because it saturates.
_DOTS = (
    Dot("avx512vnni", 64, U8, I8, "llvm.x86.avx512.vpdpbusd.512"),
    Dot("avxvnni", 32, U8, I8, "llvm.x86.avx512.vpdpbusd.256"),
    Dot("avx512bw", 64, I16, I16, "llvm.x86.avx512.pmaddw.d.512", accumulates=False),
    Dot("avx2", 32, I16, I16, "llvm.x86.avx2.pmadd.wd", accumulates=False),
    Dot("sse2", 16, I16, I16, "llvm.x86.sse2.pmadd.wd", accumulates=False),
    Dot("dotprod", 16, I8, I8, "llvm.aarch64.neon.sdot"),
    Dot("sve", 32, I8, I8, "llvm.aarch64.sve.sdot"),
    Dot("avx512bf16", 64, BF16_BITS, BF16_BITS, "llvm.x86.avx512bf16.dpbf16ps.512"),
    Dot("bf16", 16, BF16_BITS, BF16_BITS, "llvm.aarch64.neon.bfdot"),
    Dot("bf16", 32, BF16_BITS, BF16_BITS, "llvm.aarch64.sve.bfdot"),
)


def best_dot(target: TargetArch, total: np.dtype) -> Dot | None:
    usable = (d for d in _DOTS if d.feature in target.features and d.total == total)
    return next((d for d in usable if d.vector_bytes == target.vector_bytes), None)


def from_bf16(bits: Scalar) -> Scalar:
    return bitcast(cast(bits, U32) << 16, F32)


def narrow_source(factor: Scalar) -> Scalar | None:
    """The 8- or 16-bit value that a factor of a contraction is widened from."""
    if factor.dtype == F32:
        shift = _without_sign_casts(factor.args[0]) if is_op(factor, "bitcast") else factor
        if not (is_op(shift, "shl") and isinstance(by := shift.args[1], Const) and by.value == 16):
            return None
        factor = shift.args[0]
    factor = _without_sign_casts(factor)
    is_widened = is_op(factor, "cast") and factor.args[0].dtype in (I8, U8, I16, U16)
    return factor.args[0] if is_widened else None


def _without_sign_casts(x: Scalar) -> Scalar:
    while is_op(x, "cast") and {x.dtype, x.args[0].dtype} == {I32, U32}:
        x = x.args[0]
    return x


def dot_for(target: TargetArch, left: Scalar, right: Scalar) -> Dot | None:
    """The instruction that multiplies these factors. The right one may be widened on the way."""
    dot, a, b = best_dot(target, left.dtype), narrow_source(left), narrow_source(right)
    if dot is None or a is None or b is None or a.dtype != dot.left:
        return None
    return dot if b.dtype == dot.right or (dot.right == I16 and b.dtype.itemsize == 1) else None


def left_operand(code: Code, dot: Dot, left: Scalar, step: Dim) -> Value:
    """One group of a row, along the loop `step`, repeated in every lane."""
    if (value := code.values.get((dot, left))) is None:
        group, source = Lanes(dot.group), narrow_source(left)
        assert source is not None
        elements = payload.emit(code, Rewriter([(step, group.lane)])(source), group)
        word = mlir.value("vector.bitcast", [elements], arith.type_of(I32, 1))
        words = mlir.value("vector.broadcast", [word], arith.type_of(I32, dot.vector_bytes // 4))
        value = code.values[dot, left] = _as_operand(dot, words)
    return value


def right_operand(code: Code, dot: Dot, right: Scalar, step: Dim, lanes: Lanes) -> Value:
    """One group of each of a vector of columns, as `pack-operands` has interleaved them."""
    if (value := code.values.get((right, dot))) is None:
        wide, source = Lanes(lanes.count * dot.group), narrow_source(right)
        assert source is not None
        spread = Rewriter([(lanes.lane, wide.lane // dot.group), (step, wide.lane % dot.group)])
        value = _as_operand(dot, payload.emit(code, cast(spread(source), dot.right), wide))
        code.values[right, dot] = value
    return value


def add_dot(dot: Dot, total: Value, left: Value, right: Value) -> Value:
    operands = [total, left, right] if dot.accumulates else [left, right]
    if is_scalable := ".sve." in dot.intrinsic:
        operands = [*map(_as_scalable, operands)]
    result = mlir.value(
        "llvm.call_intrinsic",
        operands,
        operands[0].type if dot.accumulates else total.type,
        intrin=ir.StringAttr.get(dot.intrinsic),
        op_bundle_sizes=mlir.segments(),
        operandSegmentSizes=mlir.segments(len(operands), 0),
    )
    if is_scalable:
        return mlir.value("vector.scalable.extract", [result], total.type, pos=_first_lane())
    return result if dot.accumulates else arith.operation("add", I32, I32, [total, result])


def _as_scalable(vector: Value) -> Value:
    """SVE's intrinsics take only scalable vectors. One of 32 bytes lies in the low lanes.

    It goes there as words, since LLVM would split a fixed vector of bfloat16 and spill the halves.
    """
    fixed = ir.VectorType(vector.type)
    words, wanted = (
        ir.VectorType.get([lanes], element, scalable=[True])
        for lanes, element in [
            (4, mlir.element_type(I32)),
            (fixed.shape[0] // 2, fixed.element_type),
        ]
    )
    source = mlir.value("llvm.bitcast", [vector], arith.type_of(I32, 8))
    empty = mlir.value("llvm.mlir.poison", [], words)
    inserted = mlir.value("vector.scalable.insert", [source, empty], words, pos=_first_lane())
    return mlir.value("llvm.bitcast", [inserted], wanted)


def _first_lane() -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), 0)


def _as_operand(dot: Dot, vector: Value) -> Value:
    element = ir.BF16Type.get() if dot.total == F32 else mlir.element_type(dot.left)
    wanted = ir.VectorType.get([dot.vector_bytes // dot.left.itemsize], element)
    return vector if vector.type == wanted else mlir.value("vector.bitcast", [vector], wanted)
