"""Brings a dump's schedules up to date for another target, or for today's format."""

import math
from dataclasses import replace

from occ.abi.element_types import BFLOAT16
from occ.ir import mlir
from occ.ir.conversions import decode
from occ.ir.graph import Compute, Graph, Kernel
from occ.ir.index import Dim, Var
from occ.ir.linalg import marks
from occ.ir.patterns import contraction_of, varying
from occ.ir.scalar import Const, IndexValue, Scalar, apply, bitcast, cast, is_op, walk
from occ.ir.semantics import F32, I32, U16, U32
from occ.schedule.contraction import panel_widths

_PERIODS, _MAX_BLOCK = range(2, 9), 64  # what format 1's code generator would unroll


def forget_choices(module: mlir.Module) -> None:
    """Leaves only what holds on any CPU: how operands are packed, and what must be unrolled."""
    with module.context:
        for op in mlir.walk(module.operation):
            if (schedule := marks.read_schedule(op)) and schedule.get("kind") != "unrolled":
                del op.attributes[marks.SCHEDULE]
                marks.write_schedule(op, {k: v for k, v in schedule.items() if k == "panel"})


def recover_choices(graph: Graph) -> None:
    """Format 1 had no schedules. What its passes chose shows only in subscripts and payloads."""
    for scope in graph.scopes():
        for number, node in enumerate(scope.nodes):
            if isinstance(node, Kernel):
                scope.nodes[number] = replace(node, stages=tuple(map(_recovered, node.stages)))
            elif isinstance(node, Compute):
                scope.nodes[number] = _recovered(node)


def _recovered(node: Compute) -> Compute:
    if found := contraction_of(node):
        body = apply("mul", *map(_with_decode, node.body.args))
        return replace(node, body=body, schedule=dict(zip(["panel"], panel_widths(found))))
    tests = (
        x.args[0].args for x in walk(node.body) if is_op(x, "select") and is_op(x.args[0], "eq")
    )
    places = [x.indices[0] for x, y in tests if isinstance(x, IndexValue) and isinstance(y, Const)]
    periods: dict[Dim, int] = {axis: _period(axis, places) for axis in varying(node.axes)[:-1]}
    if node.reduction or len(places) < 2 or not 1 < math.prod(periods.values()) <= _MAX_BLOCK:
        return node
    block = tuple(periods.get(axis, 1) for axis in node.axes)
    return replace(node, schedule={"kind": "unrolled", "block": block})


def _with_decode(factor: Scalar) -> Scalar:
    """Format 1 widens a bfloat16 with a shift."""
    for load in (x for x in factor.loads if x.dtype.itemsize == 2):
        codes = cast(load, U16)
        shifted = (cast(codes, dtype) << 16 for dtype in (U32, I32))
        if factor in (bitcast(x, F32) for x in (*shifted, cast(cast(codes, U32), I32) << 16)):
            return decode(codes, BFLOAT16)
    return factor


def _period(axis: Var, places: list[Dim]) -> int:
    return next((n for n in _PERIODS if (axis if axis.extent == n else axis % n) in places), 1)
