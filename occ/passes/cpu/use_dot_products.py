"""Gives contractions the operand types of the target's dot-product instructions.

8-bit integer contractions keep their exact values. float32 ones use bfloat16 instructions if their
operands are bfloat16 already, or with `--precision bf16`, and still sum in float32.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from occ.abi.element_types import BFLOAT16
from occ.ir import index
from occ.ir.conversions import Conversion, decode, encode, to_type
from occ.ir.graph import Compute, Graph, Node, copy_of
from occ.ir.index import Var, loop_vars
from occ.ir.patterns import (
    BLOCK_PRODUCT,
    Contraction,
    contraction_of,
    estimate,
    extents,
    is_map,
    padding_of,
    varying,
)
from occ.ir.program import Program
from occ.ir.ranges import bits_for, whole_range
from occ.ir.rewrite import Rewriter, replacing
from occ.ir.scalar import Load, Scalar, Tensor, cast, const, less, when
from occ.ir.semantics import F32, I8, I32, U8
from occ.ir.weights import MIN_NARROW_ELEMENTS, Weight
from occ.ops.products import centred_product
from occ.passes.cpu._pairing import Pairing
from occ.passes.graph._rewrites import constants, drop_unread
from occ.schedule import tuning
from occ.schedule.contraction import block_tile
from occ.schedule.dots import narrow_source
from occ.targets import TargetArch
from occ.targets.dots import Dot

_EXACT_DEPTH = 2**24 // 255**2

Change = Callable[[Scalar], Scalar]


def _to_bf16(x: Scalar) -> Scalar:
    return encode(to_type(x, BFLOAT16), BFLOAT16)


def _to_float(x: Scalar) -> Scalar:
    return cast(x, F32)


@cache
def _shifter(shift: int, dtype: np.dtype) -> Change:
    return lambda x: cast(cast(x, I32) - shift, dtype)


@dataclass
class _Copies:
    """Converted copies of a graph's tensors. Each goes right after what it is a copy of."""

    maps: Mapping[Tensor, Compute]
    made: dict[Tensor, dict[Change, Compute]] = field(default_factory=dict)
    originals: dict[Tensor, tuple[Tensor, Change]] = field(default_factory=dict)

    def of(self, load: Load, change: Change, user: Node, undo: Change | None = None) -> Load:
        """If the change can be undone, the tensor's other users read the copy too."""
        copies = self.made.setdefault(load.tensor, {})
        if change not in copies:
            source = self.maps.get(load.tensor)
            if source and (padding := padding_of(source.body)):  # which can then still be folded
                inside, read, fill = padding
                body = when(inside, self.of(read, change, user, undo), change(fill))
            else:
                body = change(copy_of(load.tensor).body)
            copies[change] = Compute(
                Tensor(body.dtype, load.tensor.shape), body, sources=user.sources
            )
            if undo and source and not padding_of(source.body):
                self.originals.setdefault(load.tensor, (copies[change].result, undo))
        return copies[change].result[load.indices]

    def placed(self, nodes: list[Node]) -> list[Node]:
        def restored(load: Load) -> Scalar:
            copy, undo = self.originals.get(load.tensor, (load.tensor, lambda x: x))
            return undo(copy[load.indices])

        def after(tensors: tuple[Tensor, ...]) -> list[Node]:
            copies = (copy for tensor in tensors for copy in self.made.pop(tensor, {}).values())
            return [node for copy in copies for node in (copy, *after(copy.results))]

        own = {tensor for node in nodes for tensor in node.results}
        outer = after(tuple(tensor for tensor in self.made if tensor not in own))
        result: list[Node] = []
        for node in nodes:
            if is_map(node) and not self.originals.keys().isdisjoint(node.reads()):
                node = node.rewritten(Rewriter(on_load=restored))
            result += [node, *after(node.results)]
        return [*outer, *result]

    def is_bf16(self, x: Scalar) -> bool:
        if isinstance(x, Load) and x.tensor in self.maps:
            body = self.maps[x.tensor].body
            return self.is_bf16(
                padding[1] if (padding := padding_of(body)) and padding[2].value == 0 else body
            )
        return isinstance(x, Conversion) and x.type is BFLOAT16 and x.dtype == F32


def _in_bf16(node: Compute, found: Contraction, copies: _Copies) -> list[Node]:
    def rounded(x: Scalar) -> Scalar:
        return decode(copies.of(x, _to_bf16, node), BFLOAT16) if isinstance(x, Load) else x

    factors = found.left, found.right
    if not all(isinstance(x, Load) or isinstance(narrow_source(x), Load) for x in factors):
        return [node]
    return [replace(node, body=rounded(found.left) * rounded(found.right))]


def _in_floats(node: Compute, loads: list[Load], copies: _Copies) -> list[Node]:
    """With no dot product, an FMA is the quickest way to a sum that float32 holds exactly."""
    if not index.is_within(index.product(node.reduction), _EXACT_DEPTH):
        return [node]
    left, right = (copies.of(load, _to_float, node) for load in loads)
    sums = replace(node, result=Tensor(F32, node.result.shape), body=left * right)
    return [sums, Compute(node.result, cast(sums.result[node.axes], I32), sources=node.sources)]


def _in_integers(
    node: Compute, loads: list[Load], dot: Dot, copies: _Copies, pairing: Pairing | None = None
) -> list[Node]:
    # The right operand is widened as it is loaded, which keeps the weights small.
    wanted = (dot.left, dot.right if dot.right.itemsize == 1 else loads[1].dtype)
    shifts = [0, 0]
    for side, (load, dtype) in enumerate(zip(loads, wanted)):
        if load.dtype != dtype:
            if dtype.itemsize == 1:
                shifts[side] = whole_range(load.dtype)[0] - whole_range(dtype)[0]
            there, back = _shifter(shifts[side], dtype), _shifter(-shifts[side], load.dtype)
            loads[side] = copies.of(load, there, node, back)
    sums, value = centred_product(node, loads, [const(-shift, I32) for shift in shifts])
    product = sums[-1] if any(shifts) else replace(node, body=sums[-1].body)
    whole = [Compute(node.result, value, sources=node.sources)] * any(shifts)
    return [*sums[:-1], *(pairing.nodes(product) if pairing else [product]), *whole]


def _in_whole_groups(
    node: Compute, loads: list[Load], group: int
) -> tuple[list[Compute], Compute] | None:
    """The node on copies whose channels come last, and are filled up with zeros."""
    loops = [
        x
        for x in varying(node.reduction_axes)
        if isinstance(x.extent, int) and all(_is_own(x, y) for y in loads)
    ]
    if not loops:
        return None
    channel = max(loops, key=lambda loop: index.bounds(loop.extent)[1])
    size = index.ceildiv(channel.extent, group) * group
    steps = loop_vars(
        [size if x is channel else n for x, n in zip(node.reduction_axes, node.reduction)],
        node.result.rank,
    )
    step, body, copies = steps[node.reduction_axes.index(channel)], node.body, []
    for load in loads:
        dim = load.indices.index(channel)
        others = [axis for axis in range(load.tensor.rank) if axis != dim]
        *axes, last = loop_vars(shape := (*(load.tensor.shape[axis] for axis in others), size))
        element = when(less(last, channel.extent), load.tensor[[*axes[:dim], last, *axes[dim:]]], 0)
        copies.append(Compute(Tensor(load.dtype, shape), element, sources=node.sources))
        body = replacing(
            body, load, copies[-1].result[[*(load.indices[axis] for axis in others), step]]
        )
    return copies, replace(node, body=body, reduction=extents(steps))


def _is_own(loop: Var, load: Load) -> bool:
    """Whether the loop is all of one subscript, and in no other."""
    return [x for x in load.indices if loop in index.leaves(x)] == [loop]


def _bytes(found: Contraction) -> list[Load]:
    sources = narrow_source(found.left), narrow_source(found.right)
    return [x for x in sources if isinstance(x, Load) and x.dtype.itemsize == 1]


def _pairing(
    node: Compute, right: Load, weights: Mapping[Tensor, Weight], target: TargetArch
) -> Pairing | None:
    """Weights of fewer bits are left to `pack-bits`."""
    if (
        right.tensor not in weights
        or estimate(index.product(node.reduction)) < tuning.MIN_DOT_DEPTH
    ):
        return None
    if (
        bits_for(*weights[right.tensor].range)[0] < 7
        and estimate(right.tensor.size) >= MIN_NARROW_ELEMENTS
    ):
        return None
    signed = _shifter(128 * (right.dtype == U8), I8)(right)
    return Pairing.of(node, signed, weights, block_tile(target)[1])


def _rewritten(
    node: Node, program: Program, copies: _Copies, weights: Mapping[Tensor, Weight]
) -> list[Node]:
    if not (found := contraction_of(node)) or not isinstance(node, Compute):
        return [node]
    dots = [dot for dot in program.target.dots(node.result.dtype) if not dot.widening]
    if not dots or node.role == BLOCK_PRODUCT:
        return [node]
    dots = [dot for dot in dots if (dot.left, dot.right) == (dots[0].left, dots[0].right)]
    depths = [x.extent for x in varying(node.reduction_axes) if isinstance(x.extent, int)]
    dot = next(
        (x for x in dots if any(n >= tuning.MIN_DOT_DEPTH and n % x.group == 0 for n in depths)),
        None,
    )
    if node.result.dtype == F32:
        is_exact = (
            program.precision != "f32"
            and copies.is_bf16(found.left)
            and copies.is_bf16(found.right)
        )
        return (
            _in_bf16(node, found, copies)
            if dot and (is_exact or program.precision == "bf16")
            else [node]
        )
    if len(loads := _bytes(found)) != 2:
        return [node]
    best = program.target.dots(I32)[0]
    if best.widening and (pairing := _pairing(node, loads[1], weights, program.target)):
        return _in_integers(node, loads, best, copies, pairing)
    if dot:
        return _in_integers(node, loads, dot, copies)
    dot = min(dots, key=lambda dot: dot.group)
    is_deep = estimate(index.product(node.reduction)) >= tuning.MIN_DOT_DEPTH
    if not (is_deep and (filled := _in_whole_groups(node, loads, dot.group))):
        return _in_floats(node, loads, copies)
    return [
        *filled[0],
        *_in_integers(filled[1], _bytes(contraction_of(filled[1]) or found), dot, copies),
    ]


def _rewrite(graph: Graph, program: Program, weights: Mapping[Tensor, Weight]) -> None:
    copies = _Copies({x.result: x for x in graph.nodes if isinstance(x, Compute) and is_map(x)})
    nodes = [new for node in graph.nodes for new in _rewritten(node, program, copies, weights)]
    if any(_to_bf16 in made for made in copies.made.values()):
        program.honoured.add("precision")
    if nodes != graph.nodes:
        graph.nodes = copies.placed(nodes)
        drop_unread(graph)


def run(program: Program) -> None:
    weights = constants(program.graph)
    for graph in program.graph.scopes():
        _rewrite(graph, program, weights)
