"""Reductions, and the kernels that fuse several over one row: softmax, the norms and attention."""

import numpy as np
from support.gpus import on_cpus_and_gpus
from support.kernel_cases import Case, check, given, weight

LENGTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 67, 1031]
HEIGHTS = [5, 1, 0, 2, 3, 4, 7, 1, 9, 2, 3, 1, 5, 2, 301, 37]

SOFTMAX_BY_HAND = """
    m = ReduceMax(x, axes)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum(e, axes)  y = Div(e, s)"""
LAYER_NORM_BY_HAND = """
    m = ReduceMean(x, axes)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean(p, axes)
    e = Add(v, eps)  s = Sqrt(e)  n = Div(d, s)  y = Mul(n, g)"""
RMS_NORM = """
    p = Mul(x, x)  v = ReduceMean(p, axes)  e = Add(v, eps)  s = Sqrt(e)  r = Reciprocal(s)
    n = Mul(x, r)  y = Mul(n, g)"""


@on_cpus_and_gpus
def test_reductions(machine):
    def reduction(op, axes, *shape, **kind):
        return Case(f"y = Reduce{op}(x, axes)", x=given(*shape, **kind), axes=axes)

    def summed(axis, *shape):
        return reduction("Sum", [axis], *shape).equal_to(
            lambda x, axes: x.sum(axis, keepdims=True, dtype=np.float64).astype(np.float32)
        )

    check(
        machine,
        [
            summed(1, "m", "n").at(m=[*HEIGHTS, 3], n=[*LENGTHS, 0]),
            summed(0, "m", "n").at(m=[*HEIGHTS, 3], n=[*LENGTHS, 0]),
            reduction("Max", [1], 5, "n", between=(-9, -1)).at(n=LENGTHS),
            reduction("Min", [0, 2], 3, 5, 37, between=(1, 9)),
            reduction("Prod", [1], 3, 13, between=(0.5, 2)),
            reduction("Mean", [1], 3, 11, 19),
            reduction("Mean", [0, 1], 301, 257),
            reduction("Max", [1], 2, 36_864),
            reduction("Mean", [0, 1], "m", "n").at(m=[1, 3, 301], n=[1, 1031, 257]),
            reduction("Sum", [1], 41, 2),
            reduction("Sum", [0], 41, 2),
            reduction("Sum", [1], 3, 35, dtype="int64"),
            reduction("Max", [1], 3, 35, dtype="uint8"),
            reduction("Min", [0], 3, 35, dtype="int32"),
            reduction("Max", [1], 19, 11, dtype="bool"),
            reduction("L2", [1], 3, 21, dtype="float64"),
            summed(1, 3, 0),
            Case("y = ArgMax<axis=1>(x)", x=given(5, 37)),
        ],
    )


@on_cpus_and_gpus
def test_a_maximum_keeps_nan_wherever_it_lies(machine):
    x = np.where(np.eye(38, 37), np.float32("nan"), np.float32(0))
    text = "s = Add(x, n)  y1 = ReduceMax<keepdims=0>(s, a)  y2 = ReduceMin<keepdims=0>(s, b)"
    case = Case(text, x=given(38, 37), n=x, a=[1], b=[0])
    check(machine, [case.equal_to(lambda x, n, a, b: [(x + n).max(1), (x + n).min(0)])])


@on_cpus_and_gpus
def test_softmax(machine):
    check(
        machine,
        [
            Case("y = Softmax(x)", x=given("m", "n")).at(m=HEIGHTS, n=LENGTHS),
            *(Case(f"y = Softmax<axis={axis}>(x)", x=given(5, 7, 19)) for axis in range(3)),
            Case("y = LogSoftmax(x)", x=given(9, 33, between=(-200, 200))),
            Case(SOFTMAX_BY_HAND, x=given(6, 3, 11), axes=[1, 2]),
            Case("t = Transpose(x) y = Softmax(t)", x=given(17, 9)),
            Case("y1 = Softmax(x) y2 = Mul(y1, x)", x=given(7, 2)),
            Case("y = Softmax(x)", x=given(1, 4099)),
            Case("y = Softmax(x)", x=given(5, 1)),
        ],
    )


@on_cpus_and_gpus
def test_norms(machine):
    layer_norm = "y = LayerNormalization(x, g, b)"
    check(
        machine,
        [
            Case(layer_norm, x=given("m", 67), g=weight(67), b=weight(67)).at(m=HEIGHTS),
            Case(RMS_NORM, x=given(5, "n"), g=given("n"), axes=[1], eps=1e-3).at(n=LENGTHS),
            Case(
                LAYER_NORM_BY_HAND, x=given(2, 19, 13), g=weight(19, 1), axes=[1], two=2.0, eps=1e-3
            ),
            Case("y1, y2, y3 = LayerNormalization<axis=1>(x, g)", x=given(5, 3, 7), g=weight(3, 7)),
            Case(
                "y1 = Add(x, r) y2 = LayerNormalization(y1, g)",
                x=given(9, 31),
                r=given(9, 31),
                g=weight(31),
            ),
            Case(
                "p = MatMul(x, w) y = LayerNormalization(p, g)",
                x=given(9, 5),
                w=weight(5, 33),
                g=weight(33),
            ),
            Case(
                "y = InstanceNormalization(x, g, b)", x=given(2, 3, 5, 7), g=weight(3), b=weight(3)
            ),
            Case(
                "c = Conv(x, w) y = GroupNormalization<num_groups=4>(c, g, b)",
                x=given(1, 3, 5, 7),
                w=weight(20, 3, 1, 1),
                g=weight(20),
                b=weight(20),
            ),
        ],
    )


def attention(batch, queries, keys, depth, masking="m = Identity(s)", **tensors):
    order = [*range(len(batch)), len(batch) + 1, len(batch)]
    text = f"""
        t = Transpose<perm={order}>(k)  p = MatMul(q, t)  s = Mul(p, scale)
        {masking}  w = Softmax(m)  y = MatMul(w, v)"""
    k = given(*batch, keys, depth)
    return Case(text, q=given(*batch, queries, depth), k=k, v=k, scale=0.25, **tensors)


@on_cpus_and_gpus
def test_attention(machine):
    causal = np.tril(np.ones((29, 29), bool))
    heads = """
        r = Reshape(x, split)  q = Transpose<perm=[0,2,1,3]>(r)  k = Transpose<perm=[0,2,3,1]>(r)
        s = MatMul(q, k)  w = Softmax(s)  o = MatMul(w, q)
        t = Transpose<perm=[0,2,1,3]>(o)  y = Reshape(t, merged)"""
    check(
        machine,
        [
            attention(("b", 2), "m", "n", 16, "m = Add(s, mask)", mask=given("b", 1, 1, "n")).at(
                b=[1, 2, 0, 1, 1, 3], m=[1, 7, 3, 24, 25, 67], n=[1, 33, 3, 5, 64, 131]
            ),
            attention((3,), 29, 29, 9, "m = Where(mask, s, low)", mask=causal, low=-np.inf),
            attention((), 53, 17, 33),
            attention((5,), 1, 37, 16),
            attention((2,), 7, 1, 8),
            Case(heads, x=given(2, "t", 24), split=[2, -1, 3, 8], merged=[2, -1, 24]).at(
                t=[1, 13, 49]
            ),
        ],
    )


@on_cpus_and_gpus
def test_statistics_of_channels_last_images(machine):
    def after_convolution(text, side, **tensors):
        x, w = given(1, 2, side, side), weight(24, 2, 1, 1)
        return Case(f"c = Conv(x, w) {text}", x=x, w=w, **tensors)

    instances = "r = Reshape(c, s) y = InstanceNormalization(r, g, b)"
    groups = "y = GroupNormalization<num_groups=8>(c, g, b)"
    check(
        machine,
        [
            after_convolution("y = GlobalAveragePool(c)", 41),
            after_convolution("y = GlobalMaxPool(c)", "n").at(n=[1, 40]),
            after_convolution(groups, 39, g=weight(24), b=weight(24)),
            after_convolution(instances, 40, s=[1, 4, -1], g=weight(4), b=weight(4)),
        ],
    )


@on_cpus_and_gpus
def test_attention_with_masks_near_the_smallest_float(machine):
    text = "s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v)"
    mask = np.resize(np.float32([0, -80, -87.5, -100, -1e30, -np.inf]), (9, 21))
    check(machine, [Case(text, q=given(9, 4), k=given(4, 21), v=given(21, 5), mask=mask)])
