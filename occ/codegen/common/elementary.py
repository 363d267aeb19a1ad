"""Emits the body of an elementary function."""

from collections.abc import Callable, Sequence

import numpy as np

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.ir import arith
from occ.ir.mlir import Value
from occ.ir.scalar import Scalar, Tensor


def applied(
    code: Code, function: Callable[..., Scalar], dtype: np.dtype, arguments: Sequence[Value]
) -> Value:
    count = arith.lanes_of(arguments[0])
    lanes = payload.Lanes(count) if count else None
    stand_ins = [Tensor(dtype, (2,))[lanes.lane if lanes else 0] for _ in arguments]
    for x, argument in zip(stand_ins, arguments):
        payload.give(code, x, lanes, argument)
    return payload.emit(code, function(*stand_ins), lanes)
