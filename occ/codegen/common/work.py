"""How much arithmetic and memory traffic a call of a kernel takes, for a profile."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, product

from occ.ir import index
from occ.ir.elementary import FUNCTIONS, VECTORISED
from occ.ir.graph import Compute, Kernel, Update
from occ.ir.index import Dim
from occ.ir.patterns import block_periods, estimate, varying
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Op, Scalar, Tensor, walk
from occ.ir.semantics import F32, F64, INEXACT
from occ.schedule.contraction import FMA

Call = Kernel | Compute | Update

_OPERATIONS = dict.fromkeys(("add", "sub", "mul", "div", "rem", "max", "min", "sqrt", *INEXACT), 1)
_OPERATIONS["fma"] = 2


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


def operations_of(node: Call) -> dict[str, Dim]:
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
            if x.dtype == F32 and x.op in VECTORISED:
                total += _count(FUNCTIONS[x.op](Tensor(F32, ())[()]))
            else:
                total += _OPERATIONS.get(x.op, 0)
    return total


def traffic_of(node: Call, tensors: Sequence[Tensor]) -> Dim:
    """What must be moved at least: each element that is read or written, once."""
    sizes = []
    for tensor in tensors:
        steps = [n * _accesses(part, tensor) for part, n in _parts(node)]
        sizes.append(index.minimum(tensor.size, index.total(steps)) * tensor.dtype.itemsize)
    return index.total(sizes)


def _accesses(part: Compute | Update, tensor: Tensor) -> int:
    return sum(load.tensor is tensor for load in part.loads) + (tensor is part.result)
