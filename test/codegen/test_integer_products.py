"""8-bit contractions, which use the target's dot-product instructions and must stay exact."""

from itertools import product

import numpy as np
from codegen.cases import Case, check, given, weight
from codegen.machines import on_each_machine

TYPES = "uint8", "int8"


def full_range(kind, dtype, *shape):
    return kind(*shape, dtype=dtype, between=(np.iinfo(dtype).min, np.iinfo(dtype).max + 1))


def matmul(a, b):
    case = Case("y = MatMulInteger(a, b)", a=a, b=b)
    return case.equal_to(lambda a, b: a.astype(np.int32) @ b.astype(np.int32))


@on_each_machine
def test_matmul(machine):
    check(
        machine,
        [
            *(
                matmul(full_range(given, a, 7, 36), full_range(weight, b, 36, 35))
                for a, b in product(TYPES, TYPES)
            ),
            matmul(full_range(given, "uint8", "m", 8), full_range(given, "int8", 8, "n")).at(
                m=[0, 1, 29], n=[3, 17, 65]
            ),
            matmul(full_range(given, "int8", 1, 33), full_range(weight, "int8", 33, 9)),
        ],
    )


@on_each_machine
def test_convolution(machine):
    def conv(channels, group):
        return Case(
            f"y = ConvInteger<pads=[1,1,1,1], group={group}>(x, w, zero)",
            x=full_range(given, "uint8", 1, channels, 5, 7),
            w=full_range(weight, "uint8", 20, channels // group, 3, 3),
            zero=np.uint8(3),
        )

    check(machine, [conv(16, 1), conv(3, 1), conv(24, 2), conv(20, 20)])
