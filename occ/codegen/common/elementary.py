"""Emits the body of an elementary function of float32."""

from collections.abc import Sequence

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.ir import arith
from occ.ir.elementary import FUNCTIONS
from occ.ir.mlir import Value
from occ.ir.scalar import Tensor
from occ.ir.semantics import F32


def own_body(code: Code, op: str, arguments: Sequence[Value]) -> Value:
    count = arith.lanes_of(arguments[0])
    lanes = payload.Lanes(count) if count else None
    stand_ins = [Tensor(F32, (2,))[lanes.lane if lanes else 0] for _ in arguments]
    for x, argument in zip(stand_ins, arguments):
        payload.give(code, x, lanes, argument)
    return payload.emit(code, FUNCTIONS[op](*stand_ins), lanes)
