"""Builders for the code that the GPU passes add, and helpers for moving code about."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from occ.errors import OccError
from occ.ir import arith, mlir
from occ.ir.mlir import Block, Module, Operation, PassManager, Type, Value, ir

_EQUAL, _UNSIGNED_LESS = 0, 6  # predicates of arith.cmpi


@dataclass(frozen=True)
class Index:
    """An index that is folded for as long as it is constant. Division is unsigned."""

    raw: int | Value

    @staticmethod
    def of(x: Index | Value | int) -> Index:
        if isinstance(x, Index):
            return x
        number = x if isinstance(x, int) else constant_of(x)
        return Index(x if number is None else number)

    @property
    def constant(self) -> int | None:
        return self.raw if isinstance(self.raw, int) else None

    @property
    def value(self) -> Value:
        return arith.index_constant(self.raw) if isinstance(self.raw, int) else self.raw

    def __add__(self, other: Index | int) -> Index:
        return self._apply("arith.addi", operator.add, other)

    def __sub__(self, other: Index | int) -> Index:
        return self._apply("arith.subi", operator.sub, other)

    def __mul__(self, other: Index | int) -> Index:
        return self._apply("arith.muli", operator.mul, other)

    def __xor__(self, other: Index | int) -> Index:
        return self._apply("arith.xori", operator.xor, other)

    def __floordiv__(self, other: Index | int) -> Index:
        return self._apply("arith.divui", operator.floordiv, other)

    def __mod__(self, other: Index | int) -> Index:
        return self._apply("arith.remui", operator.mod, other)

    def is_below(self, other: Index | int) -> Value:
        """As unsigned numbers, so a negative one is not."""
        return self._compare(_UNSIGNED_LESS, other)

    def equals(self, other: Index | int) -> Value:
        return self._compare(_EQUAL, other)

    def _compare(self, predicate: int, other: Index | int) -> Value:
        operands = [self.value, Index.of(other).value]
        return mlir.value("arith.cmpi", operands, integer(1), predicate=mlir.i64_attr(predicate))

    def _apply(self, name: str, fold: Callable[[int, int], int], other: Index | int) -> Index:
        other = Index.of(other)
        if self.constant is not None and other.constant is not None:
            return Index(fold(self.constant, other.constant))
        return Index(mlir.value(name, [self.value, other.value], ir.IndexType.get()))


def product(factors: Iterable[Index]) -> Index:
    result = Index(1)
    for factor in factors:
        result *= factor
    return result


def dot(left: Sequence[Index], right: Sequence[Index]) -> Index:
    return sum((a * b for a, b in zip(left, right)), Index(0))


def unflatten(position: Index, sizes: Sequence[Index]) -> list[Index]:
    """Row-major coordinates. The first is not wrapped."""
    coordinates = []
    for size in reversed(sizes[1:]):
        coordinates.append(position % size)
        position //= size
    return [position, *reversed(coordinates)][: len(sizes)]


def thread_number() -> Index:
    """The thread's place in its workgroup. Consecutive threads make up a wavefront."""
    x, y, z = (_along("gpu.thread_id", axis) for axis in "xyz")
    return x + (y + z * _along("gpu.block_dim", "y")) * _along("gpu.block_dim", "x")


def thread_count() -> Index:
    return product(_along("gpu.block_dim", axis) for axis in "xyz")


def _along(name: str, axis: str) -> Index:
    dimension = ir.Attribute.parse(f"#gpu<dim {axis}>")
    return Index(mlir.value(name, [], ir.IndexType.get(), dimension=dimension))


def integer(width: int) -> Type:
    return ir.IntegerType.get_signless(width)


def number(x: int, width: int) -> Value:
    return mlir.value(
        "arith.constant", [], integer(width), value=ir.IntegerAttr.get(integer(width), x)
    )


def index_cast(value: Value, type_: Type) -> Value:
    return mlir.value("arith.index_cast", [value], type_)


def intrinsic(name: str, operands: Sequence[Value], results: Sequence[Type] = ()) -> Operation:
    return mlir.create(
        "llvm.call_intrinsic",
        operands,
        results,
        intrin=ir.StringAttr.get(name),
        operandSegmentSizes=mlir.segments(len(operands), 0),
        op_bundle_sizes=mlir.segments(),
    )


def convert(name: str, value: Value, type_: Type) -> Value:
    return value if value.type == type_ else mlir.value(name, [value], type_)


def load(memref: Value, *indices: Index) -> Value:
    operands = [memref, *(index.value for index in indices)]
    return mlir.value("memref.load", operands, memref.type.element_type)


def store(value: Value, memref: Value, *indices: Index) -> None:
    mlir.create("memref.store", [value, memref, *(index.value for index in indices)])


def defining_op(value: Value) -> Operation | None:
    return None if isinstance(value.owner, Block) else value.owner.operation


def constant_of(value: Value) -> int | None:
    op = defining_op(value)
    return op.attributes["value"].value if op and op.name == "arith.constant" else None


@contextmanager
def loop(stop: Index, start: Index | int = 0, step: Index | int = 1) -> Iterator[Index]:
    op = mlir.create("scf.for", [Index.of(x).value for x in (start, stop, step)], regions=1)
    with ir.InsertionPoint(block := mlir.add_block(op, [ir.IndexType.get()])):
        yield Index(block.arguments[0])
        mlir.create("scf.yield")


@contextmanager
def when(condition: Value) -> Iterator[Operation]:
    op = mlir.create("scf.if", [condition], regions=2)
    with ir.InsertionPoint(mlir.add_block(op)):
        yield op
        mlir.create("scf.yield")


@contextmanager
def before(op: Operation) -> Iterator[None]:
    """What is built inside comes before `op`, and from the same place in the source."""
    with ir.InsertionPoint(op), op.location:
        yield


def replace(op: Operation, *values: Value) -> None:
    for old, new in zip(op.results, values):
        old.replace_all_uses_with(new)
    op.erase()


def operations(block: Block) -> list[Operation]:
    return [op.operation for op in block.operations]


def move_operations(ops: Iterable[Operation], place: ir.InsertionPoint) -> None:
    for op in list(ops):
        place.insert(op.operation.detach_from_parent())


def ancestors(op: Operation) -> Iterator[Operation]:
    while (op := op.parent) is not None:
        yield op


def symbol_name(op: Operation) -> str:
    return op.attributes["sym_name"].value


def resolve(op: Operation, symbol: ir.Attribute) -> Operation:
    """What a symbol means where `op` is."""
    found = next(x for x in ancestors(op) if x.name in ("builtin.module", "gpu.module"))
    for name in [symbol.value] if isinstance(symbol.value, str) else symbol.value:
        found = ir.SymbolTable(found)[name].operation
    return found


def run_passes(op: Module | Operation, passes: str) -> None:
    root = op.operation
    try:
        PassManager.parse(f"{root.name}({passes})", root.context).run(root)
    except ir.MLIRError as error:
        for first in error.error_diagnostics:
            raise OccError(f"{place_of(first.location)}{first.message.splitlines()[0]}") from None
        raise


def place_of(location: ir.Location) -> str:
    """`file:line:column: `. MLIR calls a dump, which it parses from memory, "-"."""
    while isinstance(location, ir.CallSiteLoc | ir.FusedLoc):
        location = (
            location.callee if isinstance(location, ir.CallSiteLoc) else location.locations[0]
        )
    if not isinstance(location, ir.FileLineColLoc):
        return ""
    file = "line " if location.filename == "-" else f"{location.filename}:"
    return f"{file}{location.start_line}:{location.start_col}: "


def refusal(op: Operation, cause: str, hint: str | None = None) -> OccError:
    return OccError(f"{place_of(op.location)}{cause}", hint)
