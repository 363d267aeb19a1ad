"""Emits dot-product instructions and their operands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.ir import arith, mlir
from occ.ir.index import Dim
from occ.ir.mlir import Operation, Type, Value, ir
from occ.ir.patterns import has_branch
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Scalar, cast
from occ.ir.semantics import F32, I16, I32, I64
from occ.schedule.dots import narrow_source
from occ.targets.dots import Dot

# The two factors and the lanes at each point of a tile, row by row.
Factors = Sequence[tuple[Scalar, Scalar, Lanes]]


@dataclass(frozen=True)
class Dots:
    """Adds products to a tile's sums, a group of the loop `member` at a time."""

    code: Code
    dot: Dot
    member: Dim
    vectors: int  # in each row of the tile
    run: int

    def add(self, sums: Sequence[Value], steps: Sequence[Factors]) -> list[Value]:
        for start in range(0, len(steps), self.run):
            if (
                self.code.target.multiplies_by_lane
                and start % (count := 16 // self._word.itemsize) == 0
            ):
                self._load_rows(steps[start : start + count], count)
            run = steps[start : start + self.run]
            if self.dot.widening and len(run) <= 2:  # a sum at a time, which takes fewer registers
                sums = [
                    self._add_widened([s], [[x] for x in own])[0] for s, *own in zip(sums, *run)
                ]
            elif self.dot.widening:
                sums = self._add_widened(sums, run)
            elif self.dot.rows == 2:
                sums = self._add_matrices(sums, run[0])
            else:
                sums = [self._add(s, *self._operands(*x)) for s, x in zip(sums, run[0])]
        return list(sums)

    def exchanged(self, sums: Sequence[Value]) -> list[Value]:
        """From a vector for each row to a matrix instruction's squares of 2 x 2, or back."""
        result = list(sums)
        for upper, lower in self._pairs(len(sums)) if self.dot.rows == 2 else ():
            result[upper] = payload.shuffle(sums[upper], [0, 1, 4, 5], sums[lower])
            result[lower] = payload.shuffle(sums[upper], [2, 3, 6, 7], sums[lower])
        return result

    def _pairs(self, count: int) -> list[tuple[int, int]]:
        return [(k, k + self.vectors) for k in range(count) if k // self.vectors % 2 == 0]

    def _add(self, total: Value, left: Value, right: Value) -> Value:
        if not self.dot.accumulates:
            return self._plus(I32, total, _call(self.dot.intrinsic, [left, right], total.type))
        if ".sve." not in self.dot.intrinsic:
            return _call(self.dot.intrinsic, [total, left, right], total.type)
        operands = [*map(_as_scalable, (total, left, right))]
        result = _call(self.dot.intrinsic, operands, operands[0].type)
        return mlir.value("vector.scalable.extract", [result], total.type, pos=mlir.i64_attr(0))

    def _add_widened(self, sums: Sequence[Value], run: Sequence[Factors]) -> list[Value]:
        count = self.dot.vector_bytes // 2
        halves, ones = arith.type_of(I16, count), self.code.constant(1, I16, count)

        def advanced(parts: list[Value], factors: Factors) -> list[Value]:
            pairs = (_call(self.dot.intrinsic, self._operands(*x), halves) for x in factors)
            return [self._plus(I16, *both) for both in zip(parts, pairs)] if parts else list(pairs)

        parts = reduce(advanced, run, list[Value]())
        wide = (_call(self.dot.widening, [part, ones], sums[0].type) for part in parts)
        return [self._plus(I32, *both) for both in zip(sums, wide)]

    def _add_matrices(self, sums: Sequence[Value], factors: Factors) -> list[Value]:
        result = list(sums)
        for upper, lower in self._pairs(len(sums)):
            rows = [self._group(factors[k][0]) for k in (upper, lower)]
            left = self._as_operand(payload.shuffle(rows[0], [0, 1], rows[1]))
            columns = self._columns(*factors[upper][1:])
            for k, start in (upper, 0), (lower, 16):
                result[k] = self._add(
                    sums[k], left, payload.shuffle(columns, range(start, start + 16))
                )
        return result

    def _plus(self, dtype: np.dtype, a: Value, b: Value) -> Value:
        """LLVM would regroup and reorder integer additions, and then run out of registers."""
        return payload.hidden(arith.operation("add", dtype, dtype, [a, b]), "v", in_order=True)

    def _operands(self, left: Scalar, right: Scalar, lanes: Lanes) -> list[Value]:
        if (row := self.code.values.get((self.dot, left))) is None:
            words = arith.type_of(I32, self.dot.vector_bytes // 4)
            row = self._as_operand(mlir.value("vector.broadcast", [self._group(left)], words))
            self.code.values[self.dot, left] = row
        columns = self._as_operand(self._columns(right, lanes))
        # NEON picks a lane of the last operand.
        is_last = self.dot.is_swapped or self.code.target.multiplies_by_lane
        return [columns, row] if is_last else [row, columns]

    @property
    def _word(self) -> np.dtype:
        """An integer as large as a group."""
        return I64 if self.dot.rows == 2 else I32

    def _group(self, left: Scalar) -> Value:
        """One group of a row, as a vector of one word."""
        if (word := self.code.values.get((left, self._word))) is not None:
            return word
        return self._words(left, 1)

    def _words(self, left: Scalar, count: int) -> Value:
        lanes, source = Lanes(count * self.dot.group), narrow_source(left)
        assert source is not None
        elements = payload.emit(self.code, Rewriter([(self.member, lanes.lane)])(source), lanes)
        return mlir.value("vector.bitcast", [elements], arith.type_of(self._word, count))

    def _load_rows(self, steps: Sequence[Factors], count: int) -> None:
        """Loads a vector of each row's groups at once, whose lanes the instructions then pick."""
        shifts = [Rewriter([(self.member, self.member + k * self.dot.group)]) for k in range(count)]
        for row in dict.fromkeys(zip(*([left for left, _, _ in step] for step in steps))):
            if list(row) == [shift(row[0]) for shift in shifts] and not has_branch(row[0]):
                words = self._words(row[0], count)
                for lane, left in enumerate(row):
                    self.code.values[left, self._word] = payload.shuffle(words, [lane])

    def _columns(self, right: Scalar, lanes: Lanes) -> Value:
        """One group of each of a vector of columns, as `pack-operands` has interleaved them."""
        source = narrow_source(right)
        assert source is not None
        return interleaved(
            self.code, cast(source, self.dot.right), self.member, lanes, self.dot.group
        )

    def _as_operand(self, vector: Value) -> Value:
        dot = self.dot
        element = ir.BF16Type.get() if dot.total == F32 else mlir.element_type(dot.left)
        wanted = ir.VectorType.get([dot.vector_bytes // dot.left.itemsize], element)
        return vector if vector.type == wanted else mlir.value("vector.bitcast", [vector], wanted)


def interleaved(code: Code, x: Scalar, member: Dim, lanes: Lanes, group: int) -> Value:
    """A vector with all the steps of `member` for each of the lanes."""
    wide = Lanes(lanes.count * group)
    spread = Rewriter([(lanes.lane, wide.lane // group), (member, wide.lane % group)])
    return payload.emit(code, spread(x), wide)


def call_intrinsic(name: str, operands: Sequence[Value], *results: Type) -> Operation:
    return mlir.create(
        "llvm.call_intrinsic",
        operands,
        results,
        intrin=ir.StringAttr.get(name),
        op_bundle_sizes=mlir.segments(),
        operandSegmentSizes=mlir.segments(len(operands), 0),
    )


def _call(name: str, operands: Sequence[Value], result: Type) -> Value:
    return call_intrinsic(name, operands, result).result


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
    inserted = mlir.value("vector.scalable.insert", [source, empty], words, pos=mlir.i64_attr(0))
    return mlir.value("llvm.bitcast", [inserted], wanted)
