"""The instrumentation of a profiling build: a last output that holds counters for each call.

The work of a call is counted as it runs, since its sizes may be symbolic and it may be in a loop.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, product

from occ.abi.signature import TensorSpec
from occ.codegen.common import payload, vector_math
from occ.codegen.common.runtime_calls import as_int64, call_runtime
from occ.codegen.cpu.frame import Frame
from occ.codegen.cpu.unrolled import block_periods
from occ.ir import arith, index
from occ.ir.entries import dispatch, entry_graphs
from occ.ir.graph import Compute, Graph, Kernel, Update
from occ.ir.index import Dim
from occ.ir.patterns import estimate, varying
from occ.ir.program import Program
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Op, Scalar, Tensor, const, walk
from occ.ir.semantics import F32, F64, I64, INEXACT
from occ.schedule.contraction import FMA

Call = Kernel | Compute | Update

# Operations are counted by the instructions that do them, since each kind has a peak of its own.
ARITHMETIC = ("f32", "f64", "int8", "bf16")
COUNTERS = ("calls", "nanoseconds", "bytes", "weight_bytes", *ARITHMETIC)
_ONNX_INT64 = 7
_OPERATIONS = dict.fromkeys(("add", "sub", "mul", "div", "rem", "max", "min", "sqrt", *INEXACT), 1)
_OPERATIONS["fma"] = 2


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
        "bytes": _bytes(node, [*node.reads(), *node.results]),
        "weight_bytes": _bytes(node, weights),
        **_operations(node),
    }
    amounts = {name: as_int64(frame.size(size)) for name, size in sizes.items() if size != 0}
    code.values[counters] = frame.buffer(counters)
    for name, amount in (amounts | {"nanoseconds": elapsed}).items():
        cell = counters[row, COUNTERS.index(name)]
        payload.store(
            code, cell, arith.operation("add", I64, I64, [payload.emit(code, cell), amount])
        )


def shape_of(node: Call) -> str:
    """The loops of the node's largest stage: its result's, then those that it reduces over."""
    part, _ = max(_parts(node), key=lambda part: estimate(part[1]))
    spelt = ["x".join(f"{n}" if isinstance(n, int) else "?" for n in x) for x in _shapes(part)]
    return " over ".join([spelt[0] or "1", *filter(None, spelt[1:])])


def _shapes(part: Compute | Update) -> tuple[Sequence[Dim], Sequence[Dim]]:
    return (part.extents, ()) if isinstance(part, Update) else (part.result.shape, part.reduction)


def _parts(node: Call) -> list[tuple[Compute | Update, Dim]]:
    """Each stage, and the number of times that its payload runs."""
    stages = node.stages if isinstance(node, Kernel) else (node,)
    return [(stage, index.product([*chain(*_shapes(stage))])) for stage in stages]


def _operations(node: Call) -> dict[str, Dim]:
    counts: dict[str, Dim] = defaultdict(int)
    for part, steps in _parts(node):
        kind = "f64" if part.result.dtype == F64 else "f32"
        if part.schedule.get("instruction", FMA) != FMA:
            counts["bf16" if part.result.dtype == F32 else "int8"] += 2 * steps
        elif isinstance(part, Compute) and "block" in part.schedule:
            counts[kind] += _unrolled_operations(part)
        else:
            combines = isinstance(part, Compute) and bool(part.reduction)
            counts[kind] += steps * (_count(*part.scalars) + combines)
    return counts


def _unrolled_operations(stage: Compute) -> Dim:
    """Each element of a block takes one formula, and the formulas share their common parts."""
    periods = block_periods(varying(stage.axes), stage.schedule["block"])
    points = product(*map(range, periods.values()))
    block = [Rewriter(zip(periods, point))(stage.body) for point in points]
    blocks = [index.ceildiv(axis.extent, periods.get(axis, 1)) for axis in varying(stage.axes)]
    return index.product(blocks) * _count(*block)


def _count(*scalars: Scalar) -> int:
    """The arithmetic on data. Choices, comparisons, casts and subscripts are free."""
    total = 0
    for x in walk(*scalars):
        if isinstance(x, Op) and x.loads:
            if x.dtype == F32 and x.op in vector_math.FUNCTIONS:
                total += _count(vector_math.FUNCTIONS[x.op](Tensor(F32, ())[()]))
            else:
                total += _OPERATIONS.get(x.op, 0)
    return total


def _bytes(node: Call, tensors: Sequence[Tensor]) -> Dim:
    """What must be moved at least: each element that is read or written, once."""
    sizes = []
    for tensor in tensors:
        steps = [n * _accesses(part, tensor) for part, n in _parts(node)]
        sizes.append(index.minimum(tensor.size, index.total(steps)) * tensor.dtype.itemsize)
    return index.total(sizes)


def _accesses(part: Compute | Update, tensor: Tensor) -> int:
    return sum(load.tensor is tensor for load in part.loads) + (tensor is part.result)
