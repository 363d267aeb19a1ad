"""Convolution and pooling."""

import numpy as np
from support.gpus import on_cpus_and_gpus
from support.kernel_cases import Case, check, given, weight

SAME = "pads=[1,1,1,1]"
BATCH_NORM = "BatchNormalization(c, scale, shift, mean, variance)"


def conv(x, w, attributes="group=1", kind=weight):
    return Case(f"y = Conv<{attributes}>(x, w, b)", x=given(*x), w=kind(*w), b=weight(w[0]))


def statistics(channels):
    names = dict.fromkeys(("scale", "shift", "mean"), weight(channels))
    return names | {"variance": weight(channels, between=(0.5, 2))}


@on_cpus_and_gpus
def test_dense(machine):
    check(
        machine,
        [
            conv((1, 17, 7, 5), (19, 17, 3, 3), SAME),
            conv(("n", 16, "h", "w"), (33, 16, 3, 3), SAME).at(
                n=[1, 2, 0, 1], h=[1, 5, 3, 23], w=[1, 3, 3, 19]
            ),
            conv((1, 3, 29, 31), (17, 3, 7, 7), "strides=[2,2], pads=[3,3,3,3]"),
            conv((2, 33, 5, 7), (15, 33, 1, 1)),
            conv((1, 18, 9, 7), (65, 18, 1, 1), "strides=[2,2]"),
            conv((1, 16, 9, 11), (9, 16, 3, 2), "dilations=[2,3], strides=[1,2], pads=[3,0,1,4]"),
            conv((1, 3, 12, 8), (20, 3, 4, 4), "strides=[4,4]"),
            conv((1, 16, 1, 1), (8, 16, 3, 3), SAME),
            conv((1, 1, 6, 19), (1, 1, 3, 3), SAME),
            conv((1, 20, 6, 7), (1, 20, 3, 3), SAME),
            conv((2, 17, 5, 6), (18, 17, 3, 3), SAME, kind=given),
            conv((1, 16, 2, 3), (5, 16, 1, 1), "pads=[2,1,2,1]"),
            conv((1, 3, "h", "w"), (8, 3, 3, 3), 'strides=[2,2], auto_pad="SAME_LOWER"').at(
                h=[1, 8, 13], w=[2, 9, 40]
            ),
        ],
    )


@on_cpus_and_gpus
def test_other_ranks_and_groups(machine):
    check(
        machine,
        [
            conv((1, 19, "t"), (21, 19, 3), "pads=[1,1], strides=[2]").at(t=[1, 2, 13, 301]),
            conv((1, 16, 3, 4, 5), (7, 16, 2, 3, 3), "pads=[1,1,1,0,1,1]"),
            conv((1, 34, 5, 5), (18, 17, 3, 3), f"group=2, {SAME}"),
            conv((2, 1, 101), (17, 1, 10), "strides=[5]"),
            conv((1, 12, 7, 5), (6, 4, 3, 3), "group=3, strides=[2,1]"),
            conv((1, 5, 6, 7), (15, 1, 3, 3), f"group=5, {SAME}"),
            conv((1, 18, 4, 4), (9, 2, 1, 1), "group=9"),
        ],
    )


@on_cpus_and_gpus
def test_depthwise(machine):
    def between_pointwise(shape, kernel, attributes):
        """The neighbours make the layout channels-last."""
        channels = shape[1]
        return Case(
            f"a = Conv(x, p) c = Conv<group={channels}, {attributes}>(a, w) y = Conv(c, p)",
            x=given(*shape),
            p=weight(channels, channels, 1, 1),
            w=weight(channels, 1, *kernel),
        )

    check(
        machine,
        [
            between_pointwise((1, 19, 9, 17), (3, 3), SAME),
            between_pointwise((1, 16, "h", "w"), (3, 3), f"strides=[2,2], {SAME}").at(
                h=[1, 4, 45], w=[1, 17, 38]
            ),
            between_pointwise((2, 9, 3, 2), (5, 5), "pads=[2,2,2,2]"),
            conv((1, 33, 7, 25), (33, 1, 3, 3), "group=33, dilations=[2,2], pads=[2,2,2,2]"),
            conv((1, 7, 40), (7, 1, 9), "group=7, pads=[8,0]"),
            conv((1, 2, 9, 9), (2, 1, 3, 3), "group=2", kind=given),
        ],
    )


@on_cpus_and_gpus
def test_tails(machine):
    def tail(text, **tensors):
        first = f"c = Conv<{SAME}>(x, w) "
        return Case(first + text, x=given(1, 17, 5, 3), w=weight(17, 17, 3, 3), **tensors)

    check(
        machine,
        [
            tail(f"n = {BATCH_NORM} r = Add(n, x) y = Relu(r)", **statistics(17)),
            tail("r = Clip(c, low, high) y = Conv(r, w)", low=0.0, high=6.0),
            tail("r = HardSwish(c) g = GlobalAveragePool(r) y = Mul(r, g)"),
            tail("r = PRelu(c, s) y = Concat<axis=1>(r, x)", s=weight(17, 1, 1)),
            tail("f = Flatten(c) y = MatMul(f, v)", v=weight(255, 10)),
        ],
    )


@on_cpus_and_gpus
def test_padding_times_an_infinite_weight_is_not_a_number(machine):
    def case(channels, groups, stride):
        w = np.ones((channels, channels // groups, 3, 3), np.float32)
        w[:, :, 0, 0] = np.inf
        text = f"y = Conv<group={groups}, strides=[{stride},{stride}], {SAME}>(x, w)"
        expected = np.full((1, channels, 5 // stride + 1, 5 // stride + 1), np.inf, np.float32)
        expected[:, :, 0] = expected[:, :, :, 0] = np.nan
        x = given(1, channels, 6, 6, between=(1, 2))
        return Case(text, x=x, w=w).equal_to(lambda x, w: expected)

    check(machine, [case(16, 1, 1), case(16, 16, 1), case(16, 16, 3)])


@on_cpus_and_gpus
def test_pooling(machine):
    def pool(op, attributes, *shape, dtype="float32"):
        return Case(f"y = {op}<{attributes}>(x)", x=given(*shape, dtype=dtype))

    def after_conv(text, *spatial):
        return Case(f"c = Conv(x, w) {text}", x=given(1, 4, *spatial), w=weight(19, 4, 1, 1))

    window = f"kernel_shape=[3,3], strides=[2,2], {SAME}"
    check(
        machine,
        [
            after_conv(f"y = MaxPool<{window}>(c)", 9, 35),
            after_conv(f"y = AveragePool<{window}>(c)", "h", "w").at(h=[1, 6, 41], w=[2, 17, 40]),
            after_conv("y = GlobalAveragePool(c)", 7, 7),
            after_conv("y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(c)", 5, 7),
            pool("MaxPool", window, 2, 3, 11, 37),
            pool("MaxPool", "kernel_shape=[3], dilations=[2]", 1, 2, 41, dtype="int8"),
            pool("AveragePool", "kernel_shape=[2,2,2], count_include_pad=1", 1, 9, 3, 4, 5),
            pool("AveragePool", "kernel_shape=[9,9], pads=[4,4,4,4]", 1, 3, 5, 13),
            Case("y = GlobalMaxPool(x)", x=given(2, 5, "h", 3)).at(h=[1, 3, 50]),
            Case(f"y1, y2 = MaxPool<{window}>(x)", x=given(1, 9, 5, 6)),
        ],
    )


@on_cpus_and_gpus
def test_long_rows_that_keep_their_layout(machine):
    depthwise = f"y = Conv<group=5, strides=[{{0}}, {{0}}], {SAME}>(x, w)".format
    check(
        machine,
        [
            Case(depthwise(1), x=given(1, 5, 4, "n"), w=weight(5, 1, 3, 3)).at(n=[1, 53]),
            Case(depthwise(2), x=given(2, 5, 7, 99), w=weight(5, 1, 3, 3)),
            Case("y = Conv<strides=[3]>(x, w)", x=given(2, 1, 200), w=weight(30, 1, 7)),
        ],
    )
