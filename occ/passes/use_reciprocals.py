"""Multiplies by the reciprocal of a constant divisor, where the dividend is a sum of products.

That sum's last bits depend on its order anyway. Divisions whose exactness may matter are left: by
an integer, or on the way to a rounding or a comparison.
"""

import math
from dataclasses import replace

from occ.ir.graph import Compute, Graph
from occ.ir.patterns import contraction_of, is_map
from occ.ir.program import Program
from occ.ir.rewrite import rebuild
from occ.ir.scalar import Const, Op, Scalar, Tensor, is_op, walk
from occ.ir.semantics import COMPARISONS

_STEPWISE = ("floor", "ceil", "trunc", "roundeven", "rem", "cast", "bitcast", *COMPARISONS)


def _has_reciprocal(divisor: Scalar) -> bool:
    size = abs(float(divisor.value)) if isinstance(divisor, Const) else 0.0
    is_power_of_two = math.frexp(size)[0] == 0.5
    return 2.0**-64 < size < 2.0**64 and (is_power_of_two or not size.is_integer())


def _multiplied(body: Scalar, sums: set[Tensor]) -> Scalar:
    exact = set(walk(*(x for x in walk(body) if is_op(x, *_STEPWISE))))
    new: dict[Scalar, Scalar] = {}
    for x in walk(body):
        if isinstance(x, Op) and x not in exact:
            args = [new.get(arg, arg) for arg in x.args]
            is_inexact = x.dtype.kind == "f" and any(load.tensor in sums for load in x.loads)
            is_slow = x.op == "div" and is_inexact and _has_reciprocal(args[1])
            new[x] = args[0] * (1 / args[1]) if is_slow else rebuild(x, args)
    return new.get(body, body)


def _rewrite(graph: Graph) -> None:
    sums: set[Tensor] = set()
    for number, node in enumerate(graph.nodes):
        if contraction_of(node) and node.results[0].dtype.kind == "f":
            sums.update(node.results)
        elif isinstance(node, Compute) and is_map(node) and not sums.isdisjoint(node.reads()):
            graph.nodes[number] = replace(node, body=_multiplied(node.body, sums))


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _rewrite(graph)
