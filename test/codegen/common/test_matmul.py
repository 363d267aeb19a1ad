"""Matrix products, at sizes on both sides of every target's register tile and cache block."""

import numpy as np
from support.gpus import on_cpus_and_gpus
from support.kernel_cases import Case, check, given, weight

PRODUCT = "y = MatMul(a, b)"
ROWS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 17, 23, 25, 131]
DEPTHS = [3, 67, 0, 1, 2, 4, 5, 7, 8, 9, 16, 17, 31, 33, 1, 13, 64, 259]
COLUMNS = [5, 65, 7, 63, 0, 1, 8, 9, 15, 16, 17, 23, 25, 31, 33, 64, 2, 197]


def product(a, b):
    return Case(PRODUCT, a=a, b=b).equal_to(lambda a, b: a @ b)


@on_cpus_and_gpus
def test_constant_right_operand(machine):
    sizes = [(7, 9, 17), (5, 33, 65), (13, 67, 63), (1, 131, 67), (6, 8, 16), (11, 1, 15)]
    sizes += [(17, 37, 1), (2, 5, 3), (0, 3, 5), (3, 0, 5), (3, 5, 0), (1, 1, 1)]
    check(
        machine,
        [
            product(given("m", 37), weight(37, 83)).at(m=ROWS),
            product(given("m", 5), weight(5, 7)).at(m=ROWS),
            product(given("b", "m", 16), weight(16, 64)).at(b=[0, 2, 3, 1], m=[3, 0, 7, 50]),
            *(product(given(m, k), weight(k, n)) for m, k, n in sizes),
        ],
    )


@on_cpus_and_gpus
def test_computed_operands(machine):
    check(
        machine,
        [
            product(given("m", "k"), given("k", "n")).at(m=ROWS, k=DEPTHS, n=COLUMNS),
            product(given(1, "k"), given("k", "n")).at(k=DEPTHS, n=COLUMNS),
            product(weight(13, 19), given(19, "n")).at(n=COLUMNS),
            product(given(29, 11), given(11, 33)),
            product(given(5, 17), given(17, 23)),
            product(weight(35, 18), given(18, 21)),
            product(given("k"), given("k")).at(k=DEPTHS),
            product(given(19, 67), given(67)),
            product(given(67), given(67, 19)),
            Case("y = MatMul(a, a)", a=given(25, 25)),
        ],
    )


@on_cpus_and_gpus
def test_batched_and_transposed(machine):
    gemm = "y = Gemm<transA={}, transB={}, alpha=0.5, beta=2.0>(a, b, c)".format
    check(
        machine,
        [
            product(given(3, 7, 9), given(3, 9, 17)),
            Case(gemm(1, 1), a=given(19, 27), b=given(33, 19), c=given(27, 1)),
            Case(gemm(0, 1), a=given("m", "k"), b=given("n", "k"), c=1.5).at(
                m=[1, 7, 30], k=[9, 1, 33], n=[17, 5, 1]
            ),
            Case(gemm(1, 0), a=given(21, 13), b=weight(21, 18), c=weight(18)),
            Case(gemm(0, 1), a=given(1, 70), b=given(9, 70), c=weight(9)),
            product(given(2, 1, 5, 9), weight(3, 9, 11)),
            product(given("b", "m", 8), given("b", 8, "m")).at(b=[0, 1, 3], m=[2, 1, 26]),
            product(weight(5, 16), given(3, 16, 7)),
            Case("p = MatMul(a, b) y = Transpose(p)", a=given(3, 5, 17), b=weight(17, 19)),
        ],
    )


@on_cpus_and_gpus
def test_threaded_and_cache_blocked(machine):
    depth = 263
    columns = machine.target.l2_bytes // (4 * depth) | 1
    check(
        machine,
        [
            product(given("m", depth), weight(depth, columns)).at(m=[1, 53, 601]),
            product(given(101, depth), weight(depth, columns)),
            product(given(1, depth), weight(depth, columns)),
            product(given(37, depth), given(depth, columns)),
            product(given(1201, 31), weight(31, 35)),
        ],
    )


@on_cpus_and_gpus
def test_deep_products_are_summed_in_slices(machine):
    residual = "r = MatMul(c, d) p = MatMul(a, b) s = Add(p, r) t = Relu(s) y = MatMul(t, e)"
    small = {"c": given(19, 3), "d": weight(3, 67), "e": weight(67, 5)}
    check(
        machine,
        [
            product(given("m", 4099), weight(4099, 67)).at(m=[1, 13]),
            product(given(43, 4096), weight(4096, 64)),
            Case(residual, a=given(19, 3000), b=weight(3000, 67), **small),
            Case(
                "y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)",
                x=given(1, 300, 7, 7),
                w=weight(70, 300, 3, 3),
            ),
        ],
    )


@on_cpus_and_gpus
def test_tails(machine):
    def tail(text, **tensors):
        return Case(f"p = MatMul(a, b) {text}", a=given(13, 9), b=weight(9, 21), **tensors)

    check(
        machine,
        [
            tail("q = Add(p, c) y = Gelu(q)", c=weight(21)),
            tail("q = Add(p, c) r = Relu(q) y = Add(r, d)", c=weight(13, 1), d=given(13, 21)),
            tail("t = Transpose(c) y = Mul(p, t)", c=given(21, 13)),
            tail("y = Greater(p, c)", c=0.0),
            tail("y = Cast<to=11>(p)"),
            tail("y = Where(c, p, d)", c=given(13, 21, dtype="bool"), d=-1.0),
            tail("q = MatMul(a, c) s = Sigmoid(p) y = Mul(s, q)", c=weight(9, 21)),
            tail("y1 = Relu(p) y2 = Neg(p)"),
            tail("q = Reshape(p, s) y = Add(q, c)", s=[13, 3, 7], c=weight(3, 1)),
            tail("q = Gather(e, i) y = Add(p, q)", e=weight(5, 21), i=np.arange(13) % 5),
        ],
    )


@on_cpus_and_gpus
def test_other_types(machine):
    check(
        machine,
        [
            product(given(7, 19, dtype=dtype), right(19, 21, dtype=dtype))
            for dtype, right in [("float64", weight), ("int32", given), ("int64", weight)]
        ],
    )
