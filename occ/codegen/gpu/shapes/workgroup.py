"""The body of a launch: a thread's place, workgroup memory, and what threads do together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code, Loop, storage_type
from occ.codegen.gpu import air, memory
from occ.codegen.gpu.barriers import barrier
from occ.codegen.gpu.building import convert, index_cast, integer
from occ.codegen.gpu.shapes.narrow_indices import NarrowIndices
from occ.codegen.gpu.workgroup import add_attribution
from occ.ir import arith, index, mlir
from occ.ir.index import Binary, Dim, Expr, Lookup, Symbol
from occ.ir.mlir import Operation, Type, Value, ir
from occ.ir.scalar import Scalar, Tensor
from occ.ir.semantics import F32, I32, I64
from occ.targets import TargetArch
from occ.targets.gpus import MAX_ELEMENTS, WIDEST_ACCESS

_MOST_LANES = 128  # of any device's subgroup


class Workgroup(Code):
    """An `index` has 32 bits here. What might not fit is computed as an int64."""

    def __init__(
        self,
        target: TargetArch,
        launch: Operation,
        threads: int,
        symbols: Mapping[Symbol, Value],
        narrow: NarrowIndices,
    ) -> None:
        super().__init__(target, payload.emit)
        assert target.gpu
        self.gpu, self.threads, self._launch, self._narrow = target.gpu, threads, launch, narrow
        # Vulkan leaves the rounding of a conversion, and what becomes of subnormals, to the device.
        self.has_fma, self.converts_float16 = True, target.gpu.runtime != "Vulkan"
        self._shared: set[Tensor] = set()
        self._partials: dict[np.dtype, list[Tensor]] = {}
        for symbol, value in symbols.items():
            self.values[symbol, I64] = value
            self.values[symbol] = index_cast(value, ir.IndexType.get())
        self.thread = self.bound(air.body(launch).arguments[3], threads)

    def bound(self, value: Value, extent: Dim) -> Dim:
        """A variable for an index that lies in [0, extent)."""
        if isinstance(variable := self.new_var(extent), Expr):
            self.values[variable] = value
        return variable

    def clamped(self, x: Dim, extent: Dim) -> Dim:
        """A thread that is past the end repeats the last step, so that it needs no branch."""
        return x if index.is_within(x, extent) else self.let(index.minimum(x, extent - 1), extent)

    def held(self, value: Value, dtype: np.dtype) -> Scalar:
        """Stands for the value in payloads."""
        payload.give(self, stand_in := Tensor(dtype, ())[()], None, value)
        return stand_in

    def index(self, x: Dim) -> Value:
        return super().index(x if isinstance(x, Expr) else (x + 2**31) % 2**32 - 2**31)

    def arithmetic(self, x: Expr, part: Callable[[Dim], Value]) -> Value:
        is_wide = (
            not all(map(self._narrow.fits, (x.left, x.right)))
            if isinstance(x, Binary)
            else any(abs(factor) > MAX_ELEMENTS for _, factor in x.terms)
        )
        if is_wide and part == self.index:
            return index_cast(super().arithmetic(x, self.int64), ir.IndexType.get())
        return super().arithmetic(x, part)

    def int64(self, x: Dim) -> Value:
        if not isinstance(x, Expr):
            return self.constant((x + 2**63) % 2**64 - 2**63, I64)
        if (value := self.values.get((x, I64))) is None:
            if isinstance(x, Lookup):
                value = payload.emit(self, x.value)
            elif isinstance(x, index.Var) or self._narrow.fits(x):
                value = super().int64(x)
            else:
                value = super().arithmetic(x, self.int64)
            self.values[x, I64] = value
        return value

    def less(self, a: Dim, b: Dim) -> Value:
        if self._narrow.fits(a) and self._narrow.fits(b):
            return super().less(a, b)
        return arith.operation("lt", I64, np.dtype(bool), [self.int64(a), self.int64(b)])

    @contextmanager
    def loop(self, extent: Dim, carrying: Sequence[Value] = (), name: str = "i") -> Iterator[Loop]:
        self._narrow.require(extent)
        with super().loop(extent, carrying, name) as loop:
            yield loop

    @contextmanager
    def unrolled(self, extent: int, carrying: Sequence[Value], name: str) -> Iterator[Loop]:
        """A loop in the dump, and none in the binary."""
        with self.loop(extent, carrying, name) as loop:
            if extent > 1:
                unroll = ir.Attribute.parse("#llvm.loop_annotation<unroll = <full = true>>")
                ir.InsertionPoint.current.block.owner.attributes["loop_annotation"] = unroll
            yield loop

    def shared(self, dtype: np.dtype, size: int, name: str, element: Type | None = None) -> Tensor:
        """A buffer in workgroup memory. Its `element` may be one that the graph has no type for."""
        size = index.bounds(index.ceildiv(size, WIDEST_ACCESS) * WIDEST_ACCESS)[1]
        type_ = ir.MemRefType.get([size], element or mlir.element_type(storage_type(dtype)))
        buffer = add_attribution(self._launch, memory.in_space(type_, memory.WORKGROUP))
        self._shared.add(tensor := Tensor(dtype, (size,)))
        self.values.maps[-1][tensor] = mlir.named(buffer, name)
        return tensor

    def barrier(self) -> None:
        """What has been read from workgroup memory must be read again after it."""
        barrier()
        for known in self.values.maps:
            scalars = [x for x in known if isinstance(x, tuple) and isinstance(x[0], Scalar)]
            for key in scalars:
                if any(load.tensor in self._shared for load in key[0].loads):
                    del known[key]

    def subgroup_size(self) -> Dim:
        if self.gpu.lanes:
            return self.gpu.lanes
        size = mlir.value("gpu.subgroup_size", [], ir.IndexType.get())
        return (
            self.bound(mlir.value("arith.subi", [size, self.index(1)], size.type), _MOST_LANES) + 1
        )

    def combined(
        self, op: str, dtype: np.dtype, values: Sequence[Value], width: int
    ) -> list[Value]:
        """Combines each value over every run of `width` threads, which all get the result.

        All the workgroup's threads must come here.
        """
        lanes, totals = self.subgroup_size() if width > 1 else 1, list(values)
        has_sum = self.gpu.runtime == "Metal" and (op, dtype) == ("add", F32)
        if is_summed := has_sum and index.is_nonnegative(width - lanes) and width > 1:
            kind = ir.Attribute.parse("#gpu<all_reduce_op add>")
            totals = [mlir.value("gpu.subgroup_reduce", [x], x.type, op=kind) for x in totals]
        for step in (1 << n for n in range(0 if is_summed else width.bit_length() - 1)):
            if not index.is_nonnegative(step - lanes):
                totals = [self._with_neighbour(op, dtype, x, step, lanes) for x in totals]
        if index.is_nonnegative(lanes - width):
            return totals

        def across_subgroups() -> list[Value]:
            return self._across_subgroups(op, dtype, totals, width, lanes)

        if isinstance(lanes, int):
            return across_subgroups()
        types = [total.type for total in totals]
        return self.branch(self.less(lanes, width), across_subgroups, lambda: totals, types)

    def _with_neighbour(self, op: str, dtype: np.dtype, own: Value, step: int, lanes: Dim) -> Value:
        both = payload.combine(self, op, dtype, own, self._exchanged(own, step, lanes))
        if isinstance(lanes, int):
            return both
        return arith.operation("select", dtype, dtype, [self.less(step, lanes), both, own])

    def _exchanged(self, value: Value, step: int, lanes: Dim) -> Value:
        """That of the lane whose number differs by the bit `step`. A shuffle moves 32 bits."""
        type_, word = value.type, integer(32)
        operands = [self.constant(step, I32), index_cast(self.index(lanes), word)]
        mode = ir.Attribute.parse("#gpu<shuffle_mode xor>")

        def shuffled(x: Value) -> Value:
            op = mlir.create("gpu.shuffle", [x, *operands], [x.type, integer(1)], mode=mode)
            return op.results[0]

        if type_.width == 32:
            return shuffled(value)
        if type_.width < 32:
            return convert("arith.trunci", shuffled(convert("arith.extui", value, word)), type_)
        bits, shift = convert("arith.bitcast", value, integer(64)), self.constant(32, I64)
        low, high = (
            convert("arith.extui", shuffled(convert("arith.trunci", half, word)), bits.type)
            for half in (bits, mlir.value("arith.shrui", [bits, shift], bits.type))
        )
        high = mlir.value("arith.shli", [high, shift], bits.type)
        return convert("arith.bitcast", mlir.value("arith.ori", [low, high], bits.type), type_)

    def _across_subgroups(
        self, op: str, dtype: np.dtype, totals: Sequence[Value], width: int, lanes: Dim
    ) -> list[Value]:
        most = self.threads // (self.gpu.lanes or 1)
        spare = self._partials.setdefault(dtype, [])
        spare += [self.shared(dtype, most, "partials") for _ in totals[len(spare) :]]
        buffers = spare[: len(totals)]
        own, first = self.thread // lanes, self.thread // width * width // lanes

        def store() -> None:
            for buffer, total in zip(buffers, totals):
                payload.store(self, buffer[own], total)

        self.if_less(self.thread, own * lanes + 1, store)
        self.barrier()
        starts = [payload.emit(self, buffer[first]) for buffer in buffers]
        with self.loop(self.let(width // lanes - 1, width), starts, "subgroup") as loop:
            others = (payload.emit(self, buffer[first + loop.index + 1]) for buffer in buffers)
            loop.values = [payload.combine(self, op, dtype, *x) for x in zip(loop.values, others)]
        self.barrier()
        return loop.values
