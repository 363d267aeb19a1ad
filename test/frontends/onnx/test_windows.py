"""Convolutions and pools with random attributes, against loops that follow ONNX's text."""

import math

import numpy as np
import pytest
from support.onnx_draws import Cases, normal, one_of, several, tied
from support.onnx_models import floats, ints, node_model, refused, run

import occ

PADDINGS = ("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def draw_window(rng, dilates=True):
    """The attributes, and spatial sizes that hold at least one window."""
    rank = one_of(rng, 1, 2, 2, 3)
    window = {"kernel_shape": several(rng, rank, 1, 3), "strides": several(rng, rank, 1, 3)}
    if dilates:
        window["dilations"] = several(rng, rank, 1, 2)
    if (mode := one_of(rng, *PADDINGS)) == "NOTSET":
        window["pads"] = rng.integers(0, window["kernel_shape"] * 2).tolist()
    else:
        window["auto_pad"] = mode
    return window, [span + int(rng.integers(9 // rank + 1)) for *_, span in axes_of(window)]


def axes_of(window):
    kernel = window["kernel_shape"]
    dilations = window.get("dilations", [1] * len(kernel))
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations)]
    return list(zip(kernel, window["strides"], dilations, spans))


def split_padding(total, mode):
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return before, total - before


def taps_of(window, sizes):
    """For each axis, a table of every window's places, and the first place past the padding."""
    tables, ends, mode = [], [], window.get("auto_pad", "NOTSET")
    for axis, (size, (kernel, stride, dilation, span)) in enumerate(zip(sizes, axes_of(window))):
        before, after = window.get("pads", [0, 0] * len(sizes))[axis :: len(sizes)]
        if mode.startswith("SAME"):
            total = (math.ceil(size / stride) - 1) * stride + span - size
            before, after = split_padding(max(total, 0), mode)
        rounding = math.ceil if window.get("ceil_mode") and mode == "NOTSET" else math.floor
        starts = np.arange(rounding((size + before + after - span) / stride) + 1) * stride - before
        tables.append(starts[starts < size, None] + np.arange(kernel) * dilation)
        ends.append(size + after)
    return tables, ends


def slide(x, window, combine):
    """`combine(values, taps, count)` gets what is inside the input, and the count with padding."""
    tables, ends = taps_of(window, x.shape[2:])
    results = []
    for place in np.ndindex(*map(len, tables)):
        rows = [table[k] for table, k in zip(tables, place)]
        taps = [np.flatnonzero((row >= 0) & (row < n)) for row, n in zip(rows, x.shape[2:])]
        values = x[(..., *np.ix_(*(row[k] for row, k in zip(rows, taps))))]
        is_dilated = max(window.get("dilations", [1])) > 1
        count = math.prod(((row < end) | is_dilated).sum() for row, end in zip(rows, ends))
        results.append(combine(values.reshape(*x.shape[:2], -1), np.ix_(*taps), count))
    y = np.stack(results, -1).astype(x.dtype)
    return y.reshape(*y.shape[:2], *map(len, tables))


def convolved(x, w, groups, window):
    def combine(values, taps, _):
        values = values.reshape(len(x), groups, -1)
        weights = w[(..., *taps)].reshape(groups, len(w) // groups, -1)
        return np.einsum("ngk,gfk->ngf", values, weights).reshape(len(x), -1)

    return slide(x, window, combine)


def per_channel(bias, y):
    return bias.reshape(-1, *[1] * (y.ndim - 2))


@pytest.mark.parametrize("opset", [7, 22])
def test_conv(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset)
    for _ in range(4):
        (window, sizes), groups = draw_window(rng), one_of(rng, 1, 1, 2, 5)
        depth, share = one_of(rng, 1, 3, 17), one_of(rng, 1, 2, 9)
        x = tied(rng, (one_of(rng, 1, 2), groups * depth, *sizes))
        w = tied(rng, (groups * share, depth, *window["kernel_shape"]))
        y, bias = convolved(x, w, groups, window), tied(rng, len(w))
        expected = [y + per_channel(bias, y)]
        cases.add("Conv", x, w, bias, group=groups, **window, constants=[1, 2], expected=expected)
    cases.check(atol=1e-3)


def spread(x, w, groups, window):
    """Each input element adds a copy of the kernel to the output, which is then cropped."""
    axes, sizes, mode = axes_of(window), x.shape[2:], window.get("auto_pad", "NOTSET")
    full = [(n - 1) * stride + span for n, (_, stride, _, span) in zip(sizes, axes)]
    full = np.add(full, window["output_padding"]).tolist()
    y = np.zeros((len(x), groups, w.shape[1], *np.add(full, window["strides"])), x.dtype)
    x, w = x.reshape(len(x), groups, -1, *sizes), w.reshape(groups, -1, *w.shape[1:])
    for tap in np.ndindex(*window["kernel_shape"]):
        hit = [slice(k * d, k * d + n * s, s) for k, n, (_, s, d, _) in zip(tap, sizes, axes)]
        y[(..., *hit)] += np.einsum("ngc...,gcf->ngf...", x, w[(..., *tap)])
    kept = []
    for axis, (size, stride) in enumerate(zip(sizes, window["strides"])):
        before, after = window.get("pads", [0, 0] * len(sizes))[axis :: len(sizes)]
        length = full[axis] - before - after
        if mode.startswith("SAME"):
            length = size * stride
            before, _ = split_padding(max(full[axis] - length, 0), mode)
        kept.append(slice(before, before + length))
    y = y[(..., *kept)]
    return y.reshape(len(y), -1, *y.shape[3:])


@pytest.mark.parametrize("opset", [11, 22])
def test_conv_transpose(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset)
    for _ in range(3):
        (window, sizes), groups = draw_window(rng), one_of(rng, 1, 1, 3)
        window["output_padding"] = rng.integers(0, window["strides"]).tolist()
        x = tied(rng, (one_of(rng, 1, 2), groups * one_of(rng, 1, 4), *sizes))
        w = tied(rng, (x.shape[1], one_of(rng, 1, 3), *window["kernel_shape"]))
        y = spread(x, w, groups, window)
        bias = tied(rng, y.shape[1])
        node = {"group": groups, **window, "constants": [1, 2]}
        cases.add("ConvTranspose", x, w, bias, **node, expected=[y + per_channel(bias, y)])
    cases.check(atol=1e-3)


@pytest.mark.parametrize("opset", [8, 19, 22])
def test_pools(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset)

    def add(op_type, combine, nans=0.0, **node):
        window, sizes = draw_window(rng, dilates=opset >= 19)
        window |= {"ceil_mode": one_of(rng, 0, 1, 1)} if opset >= 19 else {}
        x = tied(rng, (one_of(rng, 1, 2), one_of(rng, 1, 3, 18), *sizes), nans=nans)
        cases.add(op_type, x, **window, **node, expected=[slide(x, window, combine)])

    add("MaxPool", lambda x, *_: x.max(-1, initial=-np.inf), nans=0.02)
    add("AveragePool", lambda x, *_: x.mean(-1))
    add("AveragePool", lambda x, _, count: x.sum(-1) / count, count_include_pad=1)
    p = one_of(rng, 1, 2, 3)
    add("LpPool", lambda x, *_: (abs(x) ** p).sum(-1) ** (1 / p), p=p)
    cases.check()


def test_a_kernel_far_larger_than_its_input():
    cases, x = Cases(22), floats(1, 3, 7, 5)
    padded = {"kernel_shape": [40, 21], "strides": [9, 1], "pads": [30, 20, 25, 19]}
    overhanging = {"kernel_shape": [1280, 1280], "strides": [1280, 1280], "ceil_mode": 1}
    for window in (padded, overhanging, padded | {"dilations": [1, 2], "strides": [3, 2]}):
        largest = slide(x, window, lambda x, *_: x.max(-1, initial=-np.inf))
        mean = slide(x, window, lambda x, _, count: x.sum(-1) / count)
        cases.add("MaxPool", x, **window, expected=[largest])
        cases.add("AveragePool", x, **window, count_include_pad=1, expected=[mean])
    cases.check()
    model, _ = node_model("AveragePool", x, **overhanging)
    graph = occ.ONNXFrontend().load(model, occ.TargetArch.detect_host()).graph
    assert [node.reduction for node in graph.nodes if getattr(node, "combiner", None)] == [(7, 5)]


def test_max_pool_indices_and_their_inverse():
    rng, cases = np.random.default_rng(0), Cases(12, "onnxruntime")
    for order in (0, 1):
        window = {"kernel_shape": several(rng, 2, 2, 3), "strides": several(rng, 2, 1, 3)}
        x = tied(rng, (2, 2, 7, 6), one_of(rng, np.float32, np.int8))
        cases.add(
            "MaxPool", x, **window, pads=several(rng, 4, 0, 1), storage_order=order, outputs=2
        )
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    cases.add("MaxUnpool", floats(1, 2, 1, 2), ints(5, 2, 8, 15).reshape(1, 2, 1, 2), **window)
    cases.check()


def test_col2im_and_deformed_convolution():
    rng, cases = np.random.default_rng(1), Cases(19, "onnxruntime")
    window = {name: several(rng, 2, 1, 2) for name in ("kernel_shape", "strides", "dilations")}
    window["pads"] = rng.integers(0, window["kernel_shape"] * 2).tolist()
    kernel, output = window["kernel_shape"], list(map(len, taps_of(window, (5, 6))[0]))
    x, w, taps = normal(rng, 2, 4, 5, 6), normal(rng, 6, 2, *kernel), math.prod(kernel)
    offsets, mask = normal(rng, 2, 4 * taps, *output), normal(rng, 2, 2 * taps, *output)
    cases.add("DeformConv", x, w, offsets, normal(rng, 6), mask, **window, group=2, offset_group=2)
    del window["kernel_shape"]
    columns = normal(rng, 2, 3 * taps, math.prod(output))
    cases.add("Col2Im", columns, ints(5, 6), ints(*kernel), **window, constants=[1, 2])
    cases.check(atol=1e-5)


@pytest.mark.parametrize(
    ("message", "op_type", "inputs", "attributes"),
    [
        ("3 filters do not make 2 groups", "Conv", [(1, 2, 4), (3, 1, 2)], {"group": 2}),
        ("the channels of the input and of the weights", "Conv", [(1, 2, 4), (3, 1, 2)], {}),
        ("'strides' must be 1 numbers of at least 1", "Conv", [(1, 1, 4)] * 2, {"strides": [0]}),
        ("an output dimension is -2", "MaxPool", [(1, 1, 2)], {"kernel_shape": [5]}),
        ("the kernel has 2 spatial axes", "LpPool", [(1, 1, 2)], {"kernel_shape": [1, 1]}),
    ],
)
def test_refusals(message, op_type, inputs, attributes):
    with refused(message):
        run(*node_model(op_type, *(floats(*shape) for shape in inputs), **attributes))
