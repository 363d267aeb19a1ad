"""Replaces the largest subgraphs that the Neural Engine can run with calls to Core ML programs.

It runs before the graph is fused, while each node is still one step of an operator of occ/ops.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from occ.abi.element_types import FLOAT16
from occ.codegen.core_ml.nodes import lower_node
from occ.codegen.core_ml.package import Package
from occ.codegen.core_ml.values import INPUT, Ineligible, Value, make, weight
from occ.errors import UsageError
from occ.ir import scalar
from occ.ir.conversions import decode, encode, to_type
from occ.ir.graph import Check, Compute, Constant, Graph, Node, Prediction, Region, merged_sources
from occ.ir.index import loop_vars
from occ.ir.patterns import estimate
from occ.ir.program import Program
from occ.ir.scalar import Load, Tensor, apply, select
from occ.ir.semantics import F32, I16, U8
from occ.ir.weights import Weight
from occ.passes.graph import fold_constants, remove_dead
from occ.passes.graph.fold_views import fold_views
from occ.schedule.subgraphs import in_turns, near_products
from occ.targets.neural_engine import LARGEST

Weights = Mapping[Tensor, Weight]


class _Values(dict[Tensor, Value]):
    """What the subgraph has not computed is a weight or an input."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._weights = weights

    def __missing__(self, tensor: Tensor) -> Value:
        shape, stored = cast(Sequence[int], tensor.shape or (1,)), self._weights.get(tensor)
        self[tensor] = (
            weight(shape, lambda: stored.load().reshape(shape))
            if stored
            else make(INPUT, shape, tensor=tensor)
        )
        return self[tensor]


def _why_not(node: Node, weights: Weights) -> str | None:
    if not isinstance(node, Compute):
        return "the Neural Engine has no scatters, checks or sizes that depend on data"
    try:
        lower_node(node, _Values(weights).__getitem__)
    except Ineligible as reason:
        return str(reason)
    return None


def _narrowed(tensor: Tensor) -> Compute:
    x = scalar.cast(tensor[loop_vars(tensor.shape)], F32)
    x = select(abs(x) < np.inf, apply("max", apply("min", x, LARGEST), -LARGEST), x)
    return Compute(
        Tensor(I16, tensor.shape), scalar.cast(encode(to_type(x, FLOAT16), FLOAT16), I16)
    )


def _predicted(nodes: Sequence[Compute], wanted: set[Tensor], weights: Weights) -> list[Node]:
    values = _Values(weights)
    for node in nodes:
        values[node.result] = lower_node(node, values.__getitem__)
    results = [node.result for node in nodes if node.result in wanted]
    package = Package([values[result] for result in results])
    text, size = np.frombuffer(package.specification, U8), package.weights_bytes
    files = [
        Weight("core_ml_digest", U8, (64,), lambda: np.frombuffer(package.digest, U8)),
        Weight.of("core_ml_specification", text),
        Weight("core_ml_weights", U8, (size,), package.weights),
    ]
    given = [
        *(Constant(Tensor(U8, x.shape), x) for x in files),
        *(_narrowed(x["tensor"]) for x in package.inputs),
    ]
    codes = tuple(Tensor(I16, result.shape) for result in results)
    call = Prediction(codes, (), tuple(x.result for x in given), sources=merged_sources(*nodes))
    widened = (
        Compute(result, scalar.cast(decode(code[loop_vars(code.shape)], FLOAT16), result.dtype))
        for result, code in zip(results, codes)
    )
    return [*given, call, *widened]


def _offload(graph: Graph, folded: Graph, weights: Weights) -> dict[Node, str]:
    """`folded` is the same graph with its constants folded. Returns why nodes are left."""
    candidates = [x for x in folded.nodes if not isinstance(x, Constant | Region | Check)]
    reasons = {x: why for x in candidates if (why := _why_not(x, weights))}
    steady = set(weights)
    for node in candidates:
        if isinstance(node, Compute) and steady.issuperset(node.reads()):
            steady.add(node.result)
            reasons.setdefault(node, "it depends only on weights")
    eligible = {x.result: x for x in candidates if isinstance(x, Compute) and x not in reasons}
    offloaded = near_products(list(eligible.values()))
    light = (x for result, x in eligible.items() if result not in offloaded)
    reasons |= dict.fromkeys(light, "it is too little work to hand over")
    users, nodes = graph.users(), list[Node]()
    for number, turn in enumerate(in_turns(graph.nodes, offloaded)):
        if number % 2 == 0:
            nodes += turn
            continue
        own = set(turn)
        wanted = {x.results[0] for x in turn if not own.issuperset(users.get(x.results[0], ()))}
        nodes += (
            _predicted([eligible[x.results[0]] for x in turn], wanted, weights) if wanted else ()
        )
    graph.nodes = nodes
    return reasons


def _is_broadcast(node: Compute) -> bool:
    return (
        isinstance(node.body, Load)
        and estimate(node.result.size) > estimate(node.body.tensor.size)
        and all(x == 0 or x in node.axes for x in node.body.indices)
    )


def run(program: Program) -> None:
    if not program.target.uses_ane:
        raise UsageError("this pass is for the Neural Engine", "--target apple-m1:ane")
    remove_dead.run(program)
    for scope in program.graph.scopes():
        fold_views(scope, _is_broadcast)
    # The CPU's share keeps its weights as they are, which may be narrow.
    folded = replace(program, code=program.graph.copy())
    fold_constants.run(folded)
    weights = {x.result: x.weight for x in folded.graph.walk() if isinstance(x, Constant)}
    left: dict[tuple[str, str], None] = {}
    for scopes in zip(program.graph.scopes(), folded.graph.scopes()):
        reasons = _offload(*scopes, weights)
        left |= {(source, why): None for node, why in reasons.items() for source in node.sources}
    program.on_cpu = tuple(left)
    remove_dead.run(program)
