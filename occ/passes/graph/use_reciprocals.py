"""Multiplies by the reciprocal of a constant divisor, where the result has the same bits.

That holds for a power of two. Any other reciprocal is rounded, so that x / x may fall short of 1.
"""

import math

import numpy as np

from occ.ir.program import Program
from occ.ir.rewrite import rebuild
from occ.ir.scalar import Const, Op, Scalar, walk


def _has_exact_reciprocal(divisor: Scalar) -> bool:
    if not isinstance(divisor, Const) or divisor.dtype.kind != "f":
        return False
    size = abs(float(divisor.value))
    return math.frexp(size)[0] == 0.5 and size >= np.finfo(divisor.dtype).smallest_normal


def _multiplied(body: Scalar) -> Scalar:
    new: dict[Scalar, Scalar] = {}
    for x in walk(body):
        if isinstance(x, Op):
            args = [new.get(arg, arg) for arg in x.args]
            is_slow = x.op == "div" and _has_exact_reciprocal(args[1])
            new[x] = args[0] * (1 / args[1]) if is_slow else rebuild(x, args)
    return new.get(body, body)


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        graph.nodes = [node.rewritten(_multiplied) for node in graph.nodes]
