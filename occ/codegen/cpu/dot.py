"""Emits dot-product instructions and their operands."""

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.ir import arith, mlir
from occ.ir.index import Dim
from occ.ir.mlir import Value, ir
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Scalar, cast
from occ.ir.semantics import F32, I32
from occ.schedule.dots import narrow_source
from occ.targets.dots import Dot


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
