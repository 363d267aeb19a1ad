"""What has no form on a GPU, and so runs on the CPU."""

from occ.ir import index
from occ.ir.elementary import FUNCTIONS
from occ.ir.graph import Foreign, Node, Update
from occ.ir.outline import used_symbols
from occ.ir.scalar import Op, walk
from occ.ir.semantics import F32, F64, INEXACT
from occ.schedule.updates import threads_and_steps
from occ.targets.gpus import GPU, MAX_ELEMENTS

# An update with fewer threads, each of more steps, is quicker on the CPU, round trip and all.
_FEW_THREADS, _MANY_STEPS = 32, 4096


def why_on_cpu(node: Node, gpu: GPU) -> str | None:
    if isinstance(node, Foreign):
        return "it is MLIR that occ compiles as written"
    parts = list(walk(*node.scalars))
    if not gpu.has_float64 and any(x.dtype == F64 for x in parts):
        return f"{gpu.name} has no float64"
    for x in (x for x in parts if isinstance(x, Op) and x.dtype.kind == "f"):
        is_missing = x.op in INEXACT - {"fma"} and not (x.dtype == F32 and x.op in FUNCTIONS)
        if is_missing or x.op == "rem":
            return f"a GPU has no {x.op} of {x.dtype}"
    tensors = [*node.reads(), *node.results]
    if len(tensors) + len(used_symbols(node)) > gpu.max_arguments:
        return f"it has over {gpu.max_arguments} operands"
    if any(index.bounds(tensor.size)[0] > MAX_ELEMENTS for tensor in tensors):
        return "a tensor has 2^31 elements or more"
    if isinstance(node, Update):
        threads, steps = threads_and_steps(node)
        if threads < _FEW_THREADS and steps > _MANY_STEPS:
            return "its steps must be taken in order"
    return None
