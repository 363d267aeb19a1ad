"""Multiplies 8-bit operands as integers where a model dequantises them first, as QDQ models do.

sum(s (a - p) * t (b - q)) = s t sum((a - p)(b - q)), if the scales and zero points stay the same
along the sum. The integer sum is exact, so it is at least as accurate as the model's own.
A max pool takes the codes too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node, merged_sources
from occ.ir.patterns import factors_of, is_map, padding_of, varying
from occ.ir.program import Program
from occ.ir.ranges import whole_range
from occ.ir.rewrite import Rewriter, replacing
from occ.ir.scalar import Const, Load, Scalar, Tensor, cast, const, is_op, when
from occ.ir.semantics import F32, I8, I32, U8
from occ.ir.weights import Weight
from occ.ops.products import centred_product
from occ.passes.graph._rewrites import constants
from occ.passes.graph.fold_views import fold_views

_MAX_DEPTH = 2**31 // 255**2  # a deeper sum could overflow


@dataclass(frozen=True)
class _Quantized:
    """`(steps - zero) * scale`"""

    steps: Scalar
    zero: Scalar
    scale: Scalar

    def at(self, rewrite: Rewriter) -> "_Quantized":
        return _Quantized(rewrite(self.steps), rewrite(self.zero), rewrite(self.scale))


def _parse(x: Scalar, maps: Mapping[Tensor, Compute]) -> _Quantized | None:
    if padding := padding_of(x):
        inside, read, fill = padding
        found = _parse(maps[read.tensor].at(read.indices), {}) if read.tensor in maps else None
        if not found or fill.value != 0 or found.zero.leaves or found.scale.leaves:
            return None
        return replace(found, steps=when(inside, found.steps, cast(found.zero, found.steps.dtype)))
    if not is_op(x, "mul") or x.dtype != F32 or not is_op(x.args[0], "cast"):
        return None
    steps: Scalar = x.args[0].args[0]
    zero: Scalar = const(0, I32)
    if is_op(steps, "sub") and steps.dtype == I32:
        steps, zero = steps.args
    if (steps := _narrow(steps)).dtype not in (I8, U8):
        return None
    # The zero point has to fit the narrow type, as it fills any padding.
    fits = _narrow(zero).dtype == steps.dtype or cast(cast(zero, steps.dtype), I32) is zero
    return _Quantized(steps, zero, x.args[1]) if fits else None


def _narrow(x: Scalar) -> Scalar:
    return x.args[0] if is_op(x, "cast") and x.dtype == I32 else x


def _unless_zero(zero: Scalar, weights: Mapping[Tensor, Weight]) -> Scalar:
    stored = _narrow(zero)
    weight = weights.get(stored.tensor) if isinstance(stored, Load) else None
    return const(0, I32) if weight and not weight.load().any() else zero


def _deferred(
    node: Node, maps: Mapping[Tensor, Compute], weights: Mapping[Tensor, Weight]
) -> list[Node]:
    if not isinstance(node, Compute) or not (factors := factors_of(node.body, node.combiner)):
        return [node]
    if not index.is_within(index.product(node.reduction), _MAX_DEPTH):
        return [node]
    copies, operands = [], []
    for factor in factors:
        source = maps.get(factor.tensor) if isinstance(factor, Load) else None
        if not source or not (found := _parse(source.body, maps)):
            return [node]
        steps = Tensor(found.steps.dtype, source.result.shape)
        copies.append(replace(source, result=steps, body=found.steps))
        here = found.at(Rewriter(zip(source.axes, factor.indices)))
        if not (here.zero.leaves | here.scale.leaves).isdisjoint(varying(node.reduction_axes)):
            return [node]
        zero = _unless_zero(here.zero, weights)
        operands.append(_Quantized(steps[factor.indices], zero, here.scale))
    a, b = operands
    sums, total = centred_product(node, (a.steps, b.steps), (a.zero, b.zero))
    scaled = cast(total, F32) * a.scale * b.scale
    if not (a.scale.leaves and b.scale.leaves):
        used = a.scale.leaves | b.scale.leaves
        shape = [n if axis in used else 1 for axis, n in zip(node.axes, node.result.shape)]
        sums.append(Compute(Tensor(F32, tuple(shape)), a.scale * b.scale, sources=node.sources))
        scaled = cast(total, F32) * sums[-1].result[node.axes]
    return [*copies, *sums, Compute(node.result, scaled, sources=merged_sources(*copies, node))]


def _pooled(node: Node, maps: Mapping[Tensor, Compute], users: Sequence[Node | None]) -> list[Node]:
    """The largest of some dequantised values is that of the largest code."""
    if not isinstance(node, Compute) or node.combiner != "max" or not isinstance(node.body, Load):
        return [node]
    if not (source := maps.get(node.body.tensor)) or not index.is_nonnegative(
        index.product(node.reduction) - 1
    ):
        return [node]
    padding = padding_of(source.body)
    read = padding[1] if padding else source.result[source.axes]
    value = maps[read.tensor].at(read.indices) if read.tensor in maps else read
    if not (found := _parse(value, {})) or not isinstance(found.zero, Const):
        return [node]
    if not (isinstance(found.scale, Const) and 0 < found.scale.value < np.inf):
        return [node]
    steps, lowest = found.steps, const(whole_range(found.steps.dtype)[0], found.steps.dtype)
    if padding:
        # A window may lie wholly in the padding, so its users must not tell the two fills apart.
        fills = [padding[2], replacing(value, steps, lowest)]
        if padding[2].value != -np.inf or not all(
            _is_blind(user, node.result, fills) for user in users
        ):
            return [node]
        steps = when(padding[0], steps, lowest)
    codes = replace(source, result=Tensor(steps.dtype, source.result.shape), body=steps)
    pool = replace(
        node, result=Tensor(steps.dtype, node.result.shape), body=codes.result[node.body.indices]
    )
    largest = replacing(value, found.steps, pool.result[node.axes])
    return [codes, pool, Compute(node.result, largest, sources=node.sources)]


def _is_blind(user: Node | None, tensor: Tensor, values: Sequence[Scalar]) -> bool:
    """Whether the user is a map that makes the same of each of those elements."""
    if not isinstance(user, Compute) or not is_map(user) or user.reads() != [tensor]:
        return False
    return len({replacing(user.body, user.loads[0], x) for x in values}) == 1


def _defer(graph: Graph, weights: Mapping[Tensor, Weight]) -> None:
    maps = {node.result: node for node in graph.nodes if isinstance(node, Compute) and is_map(node)}
    nodes = [new for node in graph.nodes for new in _deferred(node, maps, weights)]
    users = graph.users()
    nodes = [
        new
        for x in nodes
        for new in _pooled(x, maps, [y for t in x.results for y in users.get(t, ())])
    ]
    if len(nodes) > len(graph.nodes):
        graph.nodes = nodes
        fold_views(graph)


def run(program: Program) -> None:
    weights = constants(program.graph)
    for graph in program.graph.scopes():
        _defer(graph, weights)
