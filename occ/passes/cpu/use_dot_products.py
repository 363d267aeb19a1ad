"""Gives contractions the operand types of the target's dot-product instructions.

8-bit integer contractions keep their exact values. With `--precision bf16`, float32 contractions
get their operands rounded to bfloat16 and still sum in float32.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from occ.abi.element_types import BFLOAT16
from occ.ir import index
from occ.ir.conversions import decode, encode, to_type
from occ.ir.graph import Compute, Node
from occ.ir.patterns import Contraction, contraction_of, varying
from occ.ir.program import Program
from occ.ir.scalar import Load, Scalar, Tensor, cast, const
from occ.ir.semantics import F32, I32
from occ.ops.products import centred_product
from occ.passes.graph._rewrites import copy_of
from occ.schedule import tuning
from occ.schedule.dots import narrow_source
from occ.targets.dots import Dot

_EXACT_DEPTH = 2**24 // 255**2


def _to_bf16(x: Scalar) -> Scalar:
    return encode(to_type(x, BFLOAT16), BFLOAT16)


def _converted(load: Load, convert: Callable[[Scalar], Scalar], user: Node) -> tuple[Compute, Load]:
    body = convert(copy_of(load.tensor).body)
    copy = Compute(Tensor(body.dtype, load.tensor.shape), body, sources=user.sources)
    return copy, copy.result[load.indices]


def _in_bf16(node: Compute, found: Contraction) -> list[Node]:
    if not (isinstance(found.left, Load) and isinstance(found.right, Load)):
        return [node]
    copies, (left, right) = zip(*(_converted(x, _to_bf16, node) for x in (found.left, found.right)))
    return [*copies, replace(node, body=decode(left, BFLOAT16) * decode(right, BFLOAT16))]


def _bytes(found: Contraction) -> list[Load]:
    sources = narrow_source(found.left), narrow_source(found.right)
    return [x for x in sources if isinstance(x, Load) and x.dtype.itemsize == 1]


def _in_floats(node: Compute, found: Contraction) -> list[Node]:
    """With no dot product, an FMA is the quickest way to a sum that float32 holds exactly."""
    loads = _bytes(found)
    if len(loads) != 2 or not index.is_within(index.product(node.reduction), _EXACT_DEPTH):
        return [node]
    copies, (left, right) = zip(*(_converted(x, lambda x: cast(x, F32), node) for x in loads))
    sums = replace(node, result=Tensor(F32, node.result.shape), body=left * right)
    total = Compute(node.result, cast(sums.result[node.axes], I32), sources=node.sources)
    return [*copies, sums, total]


def _in_integers(node: Compute, found: Contraction, dot: Dot) -> list[Node]:
    loads = _bytes(found)
    if len(loads) != 2:
        return [node]
    # The right operand is widened as it is loaded, which keeps the weights small.
    wanted = (dot.left, dot.right if dot.right.itemsize == 1 else loads[1].dtype)
    nodes: list[Node] = []
    shifts = [0, 0]
    for side, (load, dtype) in enumerate(zip(loads, wanted)):
        if load.dtype != dtype:
            if dtype.itemsize == 1:
                shifts[side] = int(np.iinfo(load.dtype).min - np.iinfo(dtype).min)
            copy, loads[side] = _converted(load, _shifter(shifts[side], dtype), node)
            nodes.append(copy)
    sums, value = centred_product(node, loads, [const(-shift, I32) for shift in shifts])
    if not any(shifts):
        return [*nodes, replace(node, body=sums[0].body)]
    return [*nodes, *sums, Compute(node.result, value, sources=node.sources)]


def _shifter(shift: int, dtype: np.dtype) -> Callable[[Scalar], Scalar]:
    return lambda x: cast(cast(x, I32) - shift, dtype)


def _rewritten(node: Node, program: Program) -> list[Node]:
    if not (found := contraction_of(node)) or not isinstance(node, Compute):
        return [node]
    dot = program.target.dot(node.result.dtype)
    if dot is None or (dot.total == F32 and program.precision != "bf16"):
        return [node]
    depths = [axis.extent for axis in varying(node.reduction_axes)]
    if not any(
        isinstance(n, int) and n >= tuning.MIN_DOT_DEPTH and n % dot.group == 0 for n in depths
    ):
        return [node] if dot.total == F32 else _in_floats(node, found)
    return _in_bf16(node, found) if dot.total == F32 else _in_integers(node, found, dot)


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        graph.nodes = [new for node in graph.nodes for new in _rewritten(node, program)]
