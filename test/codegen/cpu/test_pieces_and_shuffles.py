"""The forms that a CPU's maps, scatters and windows take in place of masks and gathers."""

import numpy as np
from support.kernel_cases import Case, check, given, weight
from support.machines import on_each_machine

SIZES = [1, 2, 5, 7, 8, 15, 16, 17, 33, 64, 131]
OTHER_SIZES = [3, 40, 1, 16, 2, 5, 70, 17, 4, 9, 33]


@on_each_machine
def test_rows_in_pieces(machine):
    def padded(mode, pads, shortest=0):
        case = Case(f'y = Pad<mode="{mode}">(x, s)', x=given(2, "n"), s=pads)
        return case.at(n=[n for n in SIZES if n > shortest])

    cases = [
        padded("constant", [1, 19, 0, 3]),
        padded("constant", [0, -2, 0, 21], shortest=2),
        padded("edge", [0, 35, 1, 18]),
        padded("reflect", [0, 6, 0, 4], shortest=6),
        padded("wrap", [0, 5, 0, 7], shortest=7),
        Case("y = Tile(x, s)", x=given("m", "n"), s=[2, 3]).at(m=OTHER_SIZES, n=SIZES),
        Case("y = Concat<axis=1>(a, b, a)", a=given(2, "m"), b=given(2, "n")).at(
            m=OTHER_SIZES, n=SIZES
        ),
    ]
    check(machine, cases)


@on_each_machine
def test_padded_pixels(machine):
    def padded(mode, text="y = Neg(p)", pads=(1, 3, 0, 2, 4, 0)):
        x, b = given("h", "w", 3), weight(3)
        case = Case(f'p = Pad<mode="{mode}">(x, s) {text}', x=x, s=[*pads], b=b)
        return case.at(h=[3, 4, 5], w=[5, 23, 150])

    cases = [
        *map(padded, ("constant", "reflect", "edge", "wrap")),
        padded("reflect", "y = Add(p, b)"),
        padded("constant", pads=(0, -2, 1, 0, 5, 0)),
    ]
    check(machine, [*cases, *(each for case in cases for each in case.static()[1:])])


@on_each_machine
def test_long_concatenations(machine):
    def joined(axis, *shapes):
        parts = {f"x{k}": given(*shapes[k % len(shapes)]) for k in range(19)}
        text = f"e = Neg(x3) c = Concat<axis={axis}>(e, {', '.join(parts)}, e) y = Abs(c)"
        return Case(text, **parts)

    cases = [
        joined(1, (3, 17), (3, 1), (3, 40)),
        joined(0, (2, 3, 5), (1, 3, 5)),
        joined(1, ("b", "m", 3), ("b", 2, 3)).at(b=[2, 0, 1], m=[7, 3, 0]),
    ]
    check(machine, cases)


@on_each_machine
def test_short_rows_and_strides(machine):
    def sliced(step, dtype="float32"):
        x = given(2, "n", dtype=dtype)
        return Case("y = Slice(x, a, b, c, d)", x=x, a=[1], b=[1000], c=[1], d=[step]).at(n=SIZES)

    cases = [
        *(sliced(step) for step in (2, 3, 5, 8)),
        sliced(3, "uint8"),
        Case("y = Add(x, b)", x=given("n", 3), b=weight(3)).at(n=SIZES),
        Case("y = Mul(x, r)", x=given("n", 5), r=given("n", 1)).at(n=SIZES),
        Case("y = Transpose<perm=[2,0,1]>(x)", x=given(2, "n", 3)).at(n=SIZES),
        Case("y = Transpose(x)", x=given("m", "n")).at(m=[300, 16, 3], n=[17, 290, 1]),
        Case("y = ConvTranspose<strides=[2,2]>(x, w)", x=given(1, 4, 3, 19), w=weight(4, 21, 2, 2)),
    ]
    check(machine, cases)


@on_each_machine
def test_windows_along_memory(machine):
    def pool(op, attributes):
        case = Case(f"y = {op}<{attributes}>(x)", x=given(1, 2, "h", "w"))
        return case.at(h=[3, 9, 4, 5], w=[3, 16, 37, 130])

    cases = [
        pool("MaxPool", "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
        pool("MaxPool", "kernel_shape=[2,2], strides=[2,2], ceil_mode=1"),
        pool("AveragePool", "kernel_shape=[3,3], pads=[1,2,0,1]"),
        pool("AveragePool", "kernel_shape=[2,3], strides=[1,3], dilations=[2,1]"),
    ]
    check(machine, [*cases, *(case.static()[2] for case in cases)])


@on_each_machine
def test_sums_over_a_middle_axis(machine):
    case = Case("y = ReduceSum(x, axes)", x=given("b", "t", "n"), axes=[1])
    check(machine, case.at(b=[3, 9], t=[5, 2], n=[200, 7]).both())


@on_each_machine
def test_products_of_few_rows_with_a_transposed_operand(machine):
    def product(text, a, b):
        return Case(f"p = Gemm<transB=1>(a, b) {text}", a=given(*a), b=given(*b))

    cases = [
        product("y = Relu(p)", ("m", 37), ("n", 37)).at(m=[1, 4, 5, 0, 2, 1], n=SIZES[5:]),
        product("y = Neg(p)", (1, "k"), (19, "k")).at(k=SIZES),
        product("e = Exp(a) y = Add(p, e)", (1, 21), (21, 21)),
    ]
    check(machine, cases)


@on_each_machine
def test_few_elements_among_many(machine):
    def above(limit):
        case = Case("m = Greater(x, limit) y = NonZero(m)", x=given("n"), limit=limit)
        return case.at(n=[0, 15, 16, 17, 1000])

    corners = np.random.default_rng(0).uniform(0, 10, (1, 333, 4)).astype(np.float32)
    suppressed = [
        Case(
            "y = NonMaxSuppression(boxes, scores, most, overlap, least)",
            **{"boxes": corners, "scores": given(1, 3, 333), "most": [most]},
            **{"overlap": overlap, "least": least},
        )
        for most, overlap, least in [(20, 0.5, 2.0), (9, 0.01, -1.0), (400, 0.3, 0.0)]
    ]
    check(machine, [above(2.0), above(-9.0), *suppressed])


@on_each_machine
def test_floats_become_long_integers_whether_or_not_they_fit_in_short_ones(machine):
    large = 2.0**31, -(2.0**31), -(2.0**31) - 256, 3e18, 2.0**31 - 128
    cases = [
        Case("y = Cast<to=7>(x)", x=given(203, dtype=dtype, between=(-1e6, 1e6), among=large))
        for dtype in ("float32", "float64")
    ]
    check(machine, [case.equal_to(lambda x: x.astype(np.int64)) for case in cases])


@on_each_machine
def test_vectors_of_integers_divide_exactly(machine):
    def case(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = np.array([low + 1, low // 2 + 3, 1, 2, 3, 7, high // 3, high - 1, high], dtype)
        operands = {"a": given(9, 67, dtype=dtype, between=(low, high)), "b": ends[:, None]}
        text = "c = Mul(a, zero) d = Add(c, b) y0 = Div(a, d) y1 = Mod<fmod=1>(a, d)"
        return Case(text, **operands, zero=given(1, dtype=dtype, between=(0, 1)))

    check(machine, [case(dtype) for dtype in ("int32", "uint32", "int8", "uint8")])
