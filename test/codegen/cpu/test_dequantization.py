"""Products of dequantised operands, which are summed as integers where that is possible."""

import numpy as np
from support.kernel_cases import Case, check, given, weight
from support.machines import on_each_machine


def dequantised(text, x, w, scales=(), zero=0, axis=0):
    return Case(
        f"a = DequantizeLinear(x, s, p) b = DequantizeLinear<axis={axis}>(w, t, q) {text}",
        x=given(*x, dtype="uint8", between=(0, 256)),
        w=weight(*w, dtype="int8", between=(-128, 128)),
        s=0.03,
        p=np.uint8(119),
        t=weight(*scales, between=(0.01, 0.02)),
        q=np.full(scales, zero, np.int8),
    )


@on_each_machine
def test_dequantised_operands(machine):
    padded = "y = Conv<pads=[1,1,1,1], group={}>(a, b)".format
    check(
        machine,
        [
            dequantised("y = MatMul(a, b)", ("m", 24), (24, 19), (19,), axis=1).at(m=[1, 9]),
            dequantised("y = MatMul(a, b)", (7, 24), (24, 19), zero=-5),
            # These scales vary along the sum, so they cannot leave it.
            dequantised("y = MatMul(a, b)", (7, 24), (24, 19), (24,)),
            dequantised(padded(1), (1, 16, 5, 6), (9, 16, 3, 3), (9,), zero=3),
            dequantised(padded(1), (1, 3, 5, 6), (9, 3, 3, 3), (9,)),
            dequantised(padded(18), (1, 18, 5, 6), (18, 1, 3, 3), (18,)),
        ],
    )
