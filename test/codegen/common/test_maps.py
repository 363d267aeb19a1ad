"""Maps: broadcasts, views, concatenation, padding and gathers, in each element type."""

import numpy as np
from support.gpus import on_cpus_and_gpus
from support.kernel_cases import Case, check, given, weight
from support.machines import HOST

from occ.ir.semantics import DTYPES

LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100_003]


@on_cpus_and_gpus
def test_lengths_and_broadcasts(machine):
    def added(a, b):
        return Case("y = Add(a, b)", a=given(*a), b=given(*b))

    check(
        machine,
        [
            added(["n"], ["n"]).at(n=LENGTHS),
            added([3, "n"], [3, 1]).at(n=LENGTHS),
            added(["m", "n"], ["p", "q"]).at(
                m=[1, 5, 5, 0], n=[9, 1, 35, 3], p=[5, 5, 1, 1], q=[9, 17, 1, 3]
            ),
            added(["n", 3], [3]).at(n=LENGTHS),
            *added(["n"], []).at(n=[0, 1, 3, 9, 33, 100_003]).static(),
            added([3, 1, 17], [5, 1]),
            added([2, 40_009], [40_009]),
            added([], []),
            Case("t = Tanh(a) y = Mul(t, b)", a=given("n", 1), b=weight(19)).at(n=[0, 1, 3001]),
        ],
    )


@on_cpus_and_gpus
def test_views(machine):
    def sliced(shape, *bounds):
        names = dict(zip(("starts", "ends", "axes", "steps"), bounds))
        return Case("y = Slice(x, starts, ends, axes, steps)", x=given(*shape), **names)

    check(
        machine,
        [
            Case("y = Transpose(x)", x=given("m", "n")).at(
                m=[0, 1, 8, 17, 259], n=[3, 9, 8, 1, 131]
            ),
            Case("y = Transpose(x)", x=given(131, 67)),
            Case("y = Transpose<perm=[0,2,3,1]>(x)", x=given(2, 3, 5, 7)),
            Case("y = Transpose<perm=[0,3,1,2]>(x)", x=given(2, 5, 7, 19)),
            Case("t = Transpose(x) r = Reshape(t, s) y = Transpose(r)", x=given(6, 35), s=[10, 21]),
            Case("t = Transpose(x) y = Reshape(t, s)", x=given("m", "n"), s=[-1]).at(
                m=[1, 5, 16], n=[9, 1, 3]
            ),
            sliced((3, "n"), [-1], [-1000], [1], [-1]).at(n=[1, 8, 19]),
            sliced((5, 67), [1, 2], [4, 67], [0, 1], [2, 3]),
            Case("y = DepthToSpace<blocksize=2>(x)", x=given(1, 12, 3, 5)),
            Case("y = Tile(x, times)", x=given(3, 5), times=[2, 7]),
            Case("y = Expand(x, s)", x=given(3, 1), s=[2, 3, 21]),
        ],
    )


@on_cpus_and_gpus
def test_transposes_with_other_work(machine):
    mixed = "e = Exp(a) t = Transpose(e) y = Sub(t, b)"
    check(
        machine,
        [
            *Case(mixed, a=given("m", "n"), b=given("n", "m")).at(m=[32, 19], n=[16, 45]).both(),
            Case("t = Transpose(x) y = Pad(t, p)", x=given(21, 35), p=[1, 2, 3, 4]),
            Case("t = Transpose(x) y = Greater(t, c)", x=given(21, 35, dtype="int64"), c=3),
            Case("y = Transpose(x)", x=given(33, 17, dtype="uint8")),
            Case("t = Transpose(a) y = Concat<axis=1>(t, b, t)", a=given(24, 19), b=given(19, 9)),
        ],
    )


@on_cpus_and_gpus
def test_concatenation_and_padding(machine):
    def padded(mode, pads, *shape):
        return Case(f'e = Abs(x) p = Pad<mode="{mode}">(e, s) y = Neg(p)', x=given(*shape), s=pads)

    joined = "e = Exp(a) y = Concat<axis={}>(e, b, a)".format
    check(
        machine,
        [
            Case(joined(1), a=given(3, "m"), b=given(3, "n")).at(
                m=[0, 1, 8, 13, 5], n=[3, 0, 8, 37, 1]
            ),
            Case(joined(1), a=given(3, 5), b=weight(3, 17)),
            Case(joined(0), a=given(2, 19), b=given(1, 19)),
            Case(joined(1), a=given(19, 1), b=given(19, 1)),
            Case(
                "c = Concat<axis=0>(a, b) y = Reshape(c, s)", a=given(3, 7), b=given(2, 7), s=[7, 5]
            ),
            padded("constant", [1, 9, 2, 3], 3, "n").at(n=[1, 7, 40]),
            padded("constant", [0, -2, 1, 11], 2, 13),
            *(padded(mode, [1, 4, 2, 9], 3, 11) for mode in ("reflect", "edge", "wrap")),
            Case("y = Trilu(x)", x=given(11, 19)),
        ],
    )


@on_cpus_and_gpus
def test_gathers(machine):
    def indices(*shape, below):
        return given(*shape, dtype="int64", between=(-below, below))

    check(
        machine,
        [
            Case("y = Gather(x, i)", x=weight(11, 19), i=indices(2, "n", below=11)).at(n=[0, 1, 5]),
            Case("y = Gather<axis=1>(x, i)", x=given(3, 7), i=indices("n", below=7)).at(n=LENGTHS),
            Case("y = GatherElements<axis=0>(x, i)", x=given(5, 13), i=indices(3, 13, below=5)),
            Case(
                "j = Gather(k, i) y = Gather(x, j)",
                x=given(9),
                k=indices(4, below=9),
                i=indices(21, below=4),
            ),
            Case(
                "g = Gather(x, i) y = Concat<axis=0>(x, g)", x=given(9), i=indices("n", below=9)
            ).at(n=[0, 1, 13]),
            Case(
                "g = Gather(x, i) y = MatMul(g, w)",
                x=given(9, 17),
                i=indices(7, below=9),
                w=weight(17, 5),
            ),
        ],
    )


@on_cpus_and_gpus
def test_scattered_rows(machine):
    def scattered(reduction):
        rows = np.array([[4], [1], [4 if reduction == "add" else 0]])
        text = f'y = ScatterND<reduction="{reduction}">(x, rows, new)'
        return Case(text, x=given(5, "n"), rows=rows, new=given(3, "n")).at(n=[1, 16, 37])

    check(machine, [*scattered("none").both(), *scattered("add").both()])


@on_cpus_and_gpus
def test_each_type(machine):
    text = "t = Transpose(a) y = Concat<axis=1>(t, b)"
    check(machine, [Case(text, a=given(11, 3, dtype=t), b=given(3, 10, dtype=t)) for t in DTYPES])


@on_cpus_and_gpus
def test_padding_that_fills_a_whole_register_of_a_wide_load(machine):
    def padded(rows, dtype):
        text = "c = Cast<to=1>(x) t = Transpose<perm=[0,2,1]>(c) y = Pad(t, pads, fill)"
        pads = [0, rows // 3, 1, 0, rows, 1]
        return Case(text, x=given(2, 12, rows, dtype=dtype), pads=pads, fill=-9.0)

    check(machine, [padded(rows, dtype) for rows in (3, 6) for dtype in ("float64", "float32")])


def test_a_gather_of_empty_rows():
    text = "t = Tanh(x) y = Gather(t, rows)"
    check(HOST, [Case(text, x=given(2, 3, 0), rows=weight(2, 3, dtype="int64", between=(0, 2)))])
