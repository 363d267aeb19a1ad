"""The instrumentation of a profiling build: a last output that holds counters for each call.

The work of a call is counted as it runs, since its sizes may be symbolic and it may be in a loop.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from occ.abi.signature import TensorSpec
from occ.codegen.common import payload
from occ.codegen.common.runtime_calls import as_int64, call_runtime
from occ.codegen.common.work import Call, operations_of, traffic_of
from occ.codegen.cpu.frame import Frame
from occ.ir import arith
from occ.ir.entries import dispatch, entry_graphs
from occ.ir.graph import Compute, Graph
from occ.ir.program import Program
from occ.ir.scalar import Tensor, const
from occ.ir.semantics import I64

# Operations are counted by the instructions that do them, since each kind has a peak of its own.
ARITHMETIC = ("f32", "f64", "int8", "bf16")
COUNTERS = ("calls", "nanoseconds", "bytes", "weight_bytes", *ARITHMETIC)
_ONNX_INT64 = 7


def add_counters(program: Program, graph: Graph) -> Tensor:
    """Adds the output, with more rows than there will be calls: `Program.sites` names them."""
    shape = (
        1 + len(graph.outputs) + sum(1 + len(node.results) for node in graph.walk()),
        len(COUNTERS),
    )
    counters = Tensor(I64, shape)
    signature, place = program.signature, program.signature.written_outputs.start
    sides = entry_graphs(graph, signature)
    sides[0].nodes.insert(0, Compute(counters, const(0, I64)))
    for side in sides:
        side.outputs.insert(place, counters)
    dispatch(graph, sides)
    outputs = list(signature.outputs)
    outputs.insert(place, TensorSpec("occ.counters", _ONNX_INT64, shape))
    entries = [replace(x, outputs=x.outputs + 1) for x in signature.entries[:1]]
    entries += signature.entries[1:]
    program.signature = replace(signature, outputs=tuple(outputs), entries=tuple(entries))
    return counters


@contextmanager
def counted(frame: Frame, counters: Tensor, row: int, node: Call) -> Iterator[None]:
    code = frame.code
    (start,) = call_runtime("occ_clock", frame.context)
    yield
    elapsed = arith.operation("sub", I64, I64, [*call_runtime("occ_clock", frame.context), start])
    weights = [tensor for tensor in node.reads() if frame.places[tensor].kind == "weight"]
    sizes = {
        "calls": 1,
        "bytes": traffic_of(node, [*node.reads(), *node.results]),
        "weight_bytes": traffic_of(node, weights),
        **operations_of(node),
    }
    amounts = {name: as_int64(frame.size(size)) for name, size in sizes.items() if size != 0}
    code.values[counters] = frame.buffer(counters)
    for name, amount in (amounts | {"nanoseconds": elapsed}).items():
        cell = counters[row, COUNTERS.index(name)]
        payload.store(
            code, cell, arith.operation("add", I64, I64, [payload.emit(code, cell), amount])
        )
