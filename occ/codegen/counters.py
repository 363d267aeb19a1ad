"""The instrumentation of a profiling build: a last output that holds counters for each call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from occ.codegen import payload
from occ.codegen.runtime_calls import as_int64, call_runtime
from occ.ir import arith, index
from occ.ir.graph import Compute, Graph, Kernel, Update
from occ.ir.index import Dim
from occ.ir.program import Program
from occ.ir.scalar import Op, Tensor, const, walk
from occ.ir.semantics import I64
from occ.signature import Signature, TensorSpec

if TYPE_CHECKING:
    from occ.codegen.entry import Entry

COUNTERS = ("calls", "nanoseconds", "operations", "bytes")
_ONNX_INT64 = 7
_NOT_ARITHMETIC = ("cast", "bitcast", "when")


def add_counters(program: Program, graph: Graph) -> Tensor:
    """Adds the output, with more rows than there will be calls: `Program.sites` names them."""
    shape = (
        1 + len(graph.outputs) + sum(1 + len(node.results) for node in graph.walk()),
        len(COUNTERS),
    )
    counters = Tensor(I64, shape)
    graph.nodes.insert(0, Compute(counters, const(0, I64)))
    graph.outputs.append(counters)
    outputs = (*program.signature.outputs, TensorSpec("occ.counters", _ONNX_INT64, shape))
    program.signature = Signature(program.signature.inputs, outputs)
    return counters


@contextmanager
def counted(entry: "Entry", row: int, node: Kernel | Compute | Update) -> Iterator[None]:
    code, counters = entry.code, entry.counters
    assert counters
    (start,) = call_runtime("occ_clock", entry.context)
    yield
    elapsed = arith.operation("sub", I64, I64, [*call_runtime("occ_clock", entry.context), start])
    calls, operations, nbytes = (
        as_int64(entry.size(x)) for x in (1, _operations(node), _bytes(node))
    )
    code.values[counters] = entry.buffer(counters)
    for column, amount in enumerate((calls, elapsed, operations, nbytes)):
        cell = counters[row, column]
        payload.store(
            code, cell, arith.operation("add", I64, I64, [payload.emit(code, cell), amount])
        )


def _parts(node: Kernel | Compute | Update) -> list[tuple[Compute | Update, Dim]]:
    """Each stage, and the number of times that its payload runs."""
    if isinstance(node, Update):
        return [(node, index.product(node.extents))]
    stages = node.stages if isinstance(node, Kernel) else (node,)
    return [(stage, index.product([*stage.result.shape, *stage.reduction])) for stage in stages]


def _operations(node: Kernel | Compute | Update) -> Dim:
    def per_step(part: Compute | Update) -> int:
        ops = [x for x in walk(*part.scalars) if isinstance(x, Op) and x.op not in _NOT_ARITHMETIC]
        arithmetic = [x for x in ops if x.loads]
        return len(arithmetic) + bool(getattr(part, "reduction", ()))

    return index.total([steps * per_step(part) for part, steps in _parts(node)])


def _bytes(node: Kernel | Compute | Update) -> Dim:
    """What must cross the memory bus at least: each element that is read or written, once."""
    sizes = []
    for tensor in (*node.reads(), *node.results):
        steps = [n * (tensor in (*part.reads(), part.result)) for part, n in _parts(node)]
        sizes.append(index.minimum(tensor.size, index.total(steps)) * tensor.dtype.itemsize)
    return index.total(sizes)
