"""The `gpu.launch` around a kernel's body, in the host's function for that kernel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.gpu.shapes.narrow_indices import NarrowIndices
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index, mlir
from occ.ir.index import Dim, Symbol
from occ.ir.mlir import Value, ir
from occ.ir.scalar import Scalar, Tensor, all_of, equal, less
from occ.targets.gpus import GPU, MAX_ELEMENTS

_GRID_ROW = 1 << 15  # workgroups, where there may be more than one axis of the grid holds


@dataclass(frozen=True)
class Launcher:
    host: Code
    symbols: Mapping[Symbol, Value]  # as int64s
    sizes: Sequence[Dim]  # of the kernel's tensors and loops
    status: Tensor | None  # of the device's checks, if the model has any
    refuse_size: Callable[[], None]

    @property
    def gpu(self) -> GPU:
        assert self.host.target.gpu
        return self.host.target.gpu

    @contextmanager
    def launch(self, count: Dim, threads: int) -> Iterator[tuple[Workgroup, Dim]]:
        """Gives the code of a workgroup, and its number."""
        host, narrow = self.host, NarrowIndices([*self.sizes, count])
        is_folded = index.bounds(count)[1] > self.gpu.max_workgroups < MAX_ELEMENTS
        grid = (
            (index.minimum(count, _GRID_ROW), index.ceildiv(count, _GRID_ROW))
            if is_folded
            else (count, 1)
        )
        sizes = [host.index(size) for size in (*grid, 1, threads, 1, 1)]
        layout = mlir.segments(0, *[1] * 6, *[0] * 5)
        op = mlir.create("gpu.launch", sizes, regions=1, operandSegmentSizes=layout)
        body = mlir.add_block(op, [ir.IndexType.get()] * 12)
        with ir.InsertionPoint(body):
            code = Workgroup(host.target, op, threads, self.symbols, narrow)
            code.values.update({k: x for k, x in host.values.items() if isinstance(k, Tensor)})
            x, y = map(code.bound, list(body.arguments)[:2], grid)
            number = y * _GRID_ROW + x
            tests = [less(number, count)] * is_folded
            tests += [equal(self.status[0], 0)] if self.status else []
            with _only_if(code, tests):
                yield code, code.let(number, count)
            mlir.create("gpu.terminator")
        if narrow.limits:
            with ir.InsertionPoint(op), host.scope():
                largest = reduce(_larger, map(host.index, narrow.limits))
                host.if_less(MAX_ELEMENTS, host.new_symbol(largest, signed=True), self.refuse_size)


def _larger(a: Value, b: Value) -> Value:
    return mlir.value("arith.maxsi", [a, b], a.type)


@contextmanager
def _only_if(code: Workgroup, tests: Sequence[Scalar]) -> Iterator[None]:
    if not tests:
        yield
        return
    op = mlir.create("scf.if", [payload.emit(code, all_of(tests))], regions=2)
    with code.scope(mlir.add_block(op)):
        yield
        mlir.create("scf.yield")
