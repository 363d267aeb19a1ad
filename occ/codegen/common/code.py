"""Emits the structure of a function: loops, branches, tasks and index arithmetic."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from occ.ir import arith, index, mlir
from occ.ir.index import Atom, Binary, Dim, Expr, Lookup, Shape
from occ.ir.mlir import Block, Operation, Type, Value, ir
from occ.ir.scalar import Scalar, Tensor
from occ.ir.semantics import BOOL, I64, U8
from occ.schedule.site import Site
from occ.targets import TargetArch


@dataclass
class Loop:
    """Assign `values` in the body to carry them on; after the loop they are its results."""

    index: Dim
    values: list[Value]


def storage_type(dtype: np.dtype) -> np.dtype:
    return U8 if dtype == BOOL else dtype


def buffer_type(tensor: Tensor) -> Type:
    """Buffers are flat, so that a reshape needs no code."""
    size = mlir.DYNAMIC if isinstance(tensor.size, Expr) else tensor.size
    return ir.MemRefType.get([size], mlir.element_type(storage_type(tensor.dtype)))


class Code(Site):
    """The state of the function being emitted.

    `values` remembers what has been emitted in the enclosing scopes: the buffer of each tensor,
    the value of each variable and symbol, and every expression, so none is emitted twice.
    """

    def __init__(self, target: TargetArch, evaluate: Callable[["Code", Scalar], Value]) -> None:
        super().__init__(target)
        self.values: ChainMap[Any, Value] = ChainMap()
        self.has_fma, self.converts_float16 = target.has_fma, target.converts_float16
        self._evaluate = evaluate
        self._constants: dict[Any, Value] = {}
        self._entry: Block = ir.InsertionPoint.current.block
        self._frame = self._entry  # the body of the function or of the task

    def new_symbol(self, value: Value, signed: bool = False) -> Dim:
        """Names a value, hiding from the algebra how it came about."""
        symbol = index.symbol(f"%{next(self._serial)}", signed)
        self.values[symbol] = value
        return symbol

    def flat(self, tensor: Tensor) -> Tensor:
        flat = super().flat(tensor)
        if tensor in self.values:
            self.values[flat] = self.values[tensor]
        return flat

    def _define(self, name: Dim, x: Dim) -> None:
        self.values[name] = self.index(x)

    def constant(self, number: Any, dtype: np.dtype, lanes: int | None = None) -> Value:
        array = np.asarray(number, dtype)
        key = (array.tobytes(), array.shape, dtype, lanes)
        return self._hoisted(key, lambda: arith.constant(array, lanes))

    def stack_buffer(self, tensor: Tensor) -> Value:
        """A small buffer, which the next one of the same type in this task may share."""
        return self._hoisted(
            (tensor.dtype, tensor.size, self._frame),
            lambda: allocate("memref.alloca", tensor),
            self._frame,
        )

    def index(self, x: Dim) -> Value:
        if not isinstance(x, Expr):
            return self._hoisted(x, lambda: arith.index_constant(x))
        if (value := self.values.get(x)) is None:
            value = self.values[x] = self.arithmetic(x, self.index)
        return value

    def int64(self, x: Dim) -> Value:
        return mlir.value("arith.index_cast", [self.index(x)], arith.type_of(I64))

    def arithmetic(self, x: Expr, part: Callable[[Dim], Value]) -> Value:
        """The outermost operation of `x`, on operands that `part` emits."""
        if isinstance(x, Lookup):
            return mlir.value(
                "arith.index_cast", [self._evaluate(self, x.value)], ir.IndexType.get()
            )
        if isinstance(x, Binary):
            name, left, right = f"arith.{x.op}si", x.left, x.right
            if x.op == "floordiv":
                name = "arith.divui" if index.is_nonnegative(left) else name
                right = index.maximum(right, 1)
        elif isinstance(x, Atom):
            raise KeyError(f"{x} has no value here")
        elif len(x.terms) > 1:
            # The innermost loop's term goes last, so that the sum before it is shared and hoisted.
            atoms, factor = max(x.terms, key=_nesting)
            right = index.product([factor, *atoms])
            name, left = "arith.addi", x - right
        else:
            ((atoms, factor),) = x.terms
            name, left, right = "arith.muli", atoms[0], index.product([factor, *atoms[1:]])
        operands = [part(left), part(right)]
        return mlir.value(name, operands, operands[0].type)

    def less(self, a: Dim, b: Dim) -> Value:
        return arith.operation("lt", I64, BOOL, [self.index(a), self.index(b)])

    @contextmanager
    def scope(self, block: Block | None = None) -> Iterator[None]:
        """What is emitted inside is forgotten afterwards."""
        outer, self.values = self.values, self.values.new_child()
        with ir.InsertionPoint(block) if block is not None else ir.InsertionPoint.current:
            yield
        self.values = outer

    @contextmanager
    def loop(self, extent: Dim, carrying: Sequence[Value] = (), name: str = "i") -> Iterator[Loop]:
        loop = Loop(self.new_var(extent), list(carrying))
        if extent == 1:
            yield loop
            return
        types = [value.type for value in carrying]
        op = mlir.create("scf.for", [*map(self.index, (0, extent, 1)), *carrying], types, regions=1)
        block = mlir.add_block(op, [ir.IndexType.get(), *types])
        with self.scope(block):
            self.values[loop.index] = mlir.named(block.arguments[0], name)
            loop.values = [mlir.named(value, "sum") for value in list(block.arguments)[1:]]
            yield loop
            mlir.create("scf.yield", loop.values)
        loop.values = list(op.results)

    @contextmanager
    def loops(self, extents: Sequence[Dim]) -> Iterator[Shape]:
        if not extents:
            yield ()
            return
        with self.loop(extents[0]) as outer, self.loops(extents[1:]) as inner:
            yield (outer.index, *inner)

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] | None = None,
        types: Sequence[Type] = (),
    ) -> list[Value]:
        op = mlir.create("scf.if", [condition], types, regions=2)
        for region, emit in enumerate([then, otherwise] if otherwise else [then]):
            with self.scope(mlir.add_block(op, region=region)):
                mlir.create("scf.yield", emit() or ())
        return list(op.results)

    def if_less(
        self, a: Dim, b: Dim, then: Callable[[], None], otherwise: Callable[[], None] | None = None
    ) -> None:
        """A branch on `a < b` that leaves out a side which can be proved never to run."""
        if index.is_nonnegative(b - a - 1):
            then()
        elif not index.is_nonnegative(a - b):
            self.branch(self.less(a, b), then, otherwise)
        elif otherwise:
            otherwise()

    @contextmanager
    def tasks(self, count: Dim, work: Dim, scratch: Sequence[Tensor] = ()) -> Iterator[Dim]:
        """A loop over `count` independent items of `work` each, shared out among the threads.

        Each thread gets its own buffers for the `scratch` tensors.
        """
        costs = self.target.costs
        is_small = not isinstance(total := count * work, Expr) and total < costs.parallel_work
        if self.in_task or ((is_small or count == 1) and not scratch):
            with self.loop(count, name="item") as loop:
                yield loop.index
            return
        grain = index.ceildiv(costs.task_work, index.maximum(work, 1))
        grain = index.maximum(grain, count // (4 * costs.tasks_wanted))
        # The factor is 1 for a kernel too small to share, and otherwise 0.
        alone = index.minimum(index.maximum(costs.parallel_work - total, 0), 1)
        grain = index.maximum(grain, alone * count)
        if isinstance(grain, Expr):
            grain = self.opaque(grain - 1) + 1
        with self._parallel(index.ceildiv(count, grain), scratch) as task:
            steps = 1 if grain == 1 else index.minimum(grain, count - task * grain)
            with self.loop(steps, name="item") as step:
                yield self.let(task * grain + step.index, count)

    @contextmanager
    def _parallel(self, count: Dim, scratch: Sequence[Tensor]) -> Iterator[Dim]:
        sizes = [[self.index(t.size)] if isinstance(t.size, Expr) else [] for t in scratch]
        limits = [*map(self.index, (0, count, 1))]
        op = mlir.create(
            "scf.parallel", limits, regions=1, operandSegmentSizes=mlir.segments(1, 1, 1, 0)
        )
        block = mlir.add_block(op, [ir.IndexType.get()])
        with self.scope(block):
            self._frame, self.in_task, task = block, True, self.new_var(count)
            if isinstance(task, Expr):
                self.values[task] = mlir.named(block.arguments[0], "task")
            for tensor, size in zip(scratch, sizes):
                self.values[tensor] = mlir.named(allocate("memref.alloc", tensor, size), "scratch")
            yield task
            for tensor in scratch:
                mlir.create("memref.dealloc", [self.values[tensor]])
            mlir.create("scf.reduce")
            self._frame, self.in_task = self._entry, False

    def _hoisted(self, key: Any, emit: Callable[[], Value], block: Block | None = None) -> Value:
        if (value := self._constants.get(key)) is None:
            with ir.InsertionPoint.at_block_begin(self._entry if block is None else block):
                value = self._constants[key] = emit()
        return value


def allocate(name: str, tensor: Tensor, sizes: Sequence[Value] = ()) -> Value:
    layout = mlir.segments(len(sizes), 0)
    return mlir.value(
        name, sizes, buffer_type(tensor), operandSegmentSizes=layout, alignment=mlir.i64_attr(64)
    )


def constant_buffer(name: str, array: np.ndarray) -> Value:
    """A small table that the module holds, once for each name."""
    buffer, module = buffer_type(Tensor(array.dtype, array.shape)), enclosing_module()
    if name not in ir.SymbolTable(module):
        type_ = ir.RankedTensorType.get([array.size], buffer.element_type)
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
            mlir.memref_global(name, buffer, ir.DenseElementsAttr.get(array, type=type_))
    return mlir.value("memref.get_global", [], buffer, name=ir.FlatSymbolRefAttr.get(name))


def enclosing_module() -> Operation:
    op = ir.InsertionPoint.current.block.owner.operation
    while op.parent is not None:
        op = op.parent
    return op


def _nesting(term: tuple[index.Monomial, int]) -> float:
    leaves = [leaf for atom in term[0] for leaf in atom.leaves]
    positions = (leaf.position for leaf in leaves if isinstance(leaf, index.Var))
    return max(positions, default=-1) if term[0] else np.inf
