"""Quantisation in both its forms, with random types, axes and zero points."""

import ml_dtypes
import numpy as np
import pytest
from frontends.onnx.test_windows import convolved, draw_window, per_channel
from support.onnx_draws import Cases, axis_of, normal, one_of, several, shape_of
from support.onnx_models import assert_close, floats, node_model, refused, run

from occ.frontends.onnx.ops.packed_blocks import FORMATS

BYTES = (np.uint8, np.int8)


def whole(rng, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


@pytest.mark.parametrize("opset", [10, 13, 21])
def test_quantize_and_dequantize(opset):
    """Scales are powers of two and inputs quarters, so that many quotients are exact ties."""
    rng, cases = np.random.default_rng(opset), Cases(opset)
    types = [ml_dtypes.int4, np.uint16] if opset == 21 else BYTES
    for dtype in types:
        x = np.round(normal(rng, *shape_of(rng, 2, least=2)) * 200) / 4
        axis, node, shape = axis_of(rng, x.ndim), {"constants": [1, 2]}, []
        if opset >= 13:
            node["axis"], shape = axis, [x.shape[axis]]
        if opset >= 21:
            node["block_size"], shape = 2, list(x.shape)
            shape[axis] = (shape[axis] + 1) // 2
        scale = np.float32(2.0 ** rng.integers(-2, 3, shape))
        zero, q = whole(rng, dtype, *shape), whole(rng, dtype, *x.shape)
        cases.reference = "onnx" if opset == 21 else "onnxruntime"
        cases.add("QuantizeLinear", x, scale, zero, **node)
        cases.add("DequantizeLinear", q, scale, zero, **node)
    cases.check()


def test_dynamic_quantization():
    cases = Cases(11, "onnxruntime")
    for x in (floats(3, 37), abs(floats(5)), -abs(floats(5)), np.zeros(3, np.float32)):
        cases.add("DynamicQuantizeLinear", x, outputs=3)
    cases.check()


def requantized(sums, factor, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(sums * factor) + zero, limits.min, limits.max).astype(zero.dtype)


@pytest.mark.parametrize("opset", [10, 21])
def test_integer_products(opset):
    """The operands span their types, where sums of pairs in 16 bits would saturate."""
    rng, cases, one = np.random.default_rng(opset), Cases(opset), np.float32(1)
    left, right = one_of(rng, *BYTES), one_of(rng, *BYTES)
    rows, depth, columns = several(rng, 3, 1, 40)
    a, b = whole(rng, left, 2, rows, depth), whole(rng, right, depth, columns)
    a_zero, b_zero, y_zero = whole(rng, left), whole(rng, right, columns), whole(rng, left)
    sums = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    cases.add("MatMulInteger", a, b, a_zero, b_zero, constants=[1, 3], expected=[sums])
    scale = np.float32(2.0 ** rng.integers(-11, -8, columns))
    operands, y = (a, one, a_zero, b, scale, b_zero, one, y_zero), requantized(sums, scale, y_zero)
    cases.add("QLinearMatMul", *operands, constants=range(1, 8), expected=[y])

    (window, sizes), groups = draw_window(rng), one_of(rng, 1, 2)
    x, w = whole(rng, left, 1, 5 * groups, *sizes), whole(rng, right, 6, 5, *window["kernel_shape"])
    w_zero, bias = whole(rng, right, 6), rng.integers(-999, 999, 6, np.int32)
    centred = w.astype(np.int32) - w_zero.reshape(-1, *[1] * (w.ndim - 1))
    sums = convolved(x.astype(np.int32) - a_zero, centred, groups, window)
    node = {"group": groups, **window}
    cases.add("ConvInteger", x, w, a_zero, w_zero, **node, constants=[1, 3], expected=[sums])
    scale = np.float32(2.0 ** rng.integers(-11, -8, 6))
    y = requantized(sums + per_channel(bias, sums), per_channel(scale, sums), y_zero)
    operands = x, one, a_zero, w, scale, w_zero, one, y_zero, bias
    cases.add("QLinearConv", *operands, **node, constants=range(1, 9), expected=[y])
    cases.check()


def test_scales_must_fit_their_axis():
    with refused("a dimension of 2 does not broadcast to 3"):
        run(*node_model("QuantizeLinear", floats(2, 3), np.ones(2, np.float32)))


def test_every_block_format():
    rng, cases = np.random.default_rng(0), Cases(29)
    for name, format in FORMATS.items():
        node = {"format": name, "shape": [8, 2 * format.elements], "output_dtype": 1}
        cases.add("DequantizePacked", whole(rng, np.uint8, 16 * format.nbytes), **node)
    assert_close(run(*cases.merged()), cases.expected, rtol=1e-6, atol=0)


def ones(*shape):
    return np.ones(shape, np.uint8)


PRODUCT = "MatMulNBits", {"domain": "com.microsoft", "K": 64, "N": 8, "bits": 4, "block_size": 32}
LINEAR = "DequantizeLinear", {"opset": 21, "axis": 1, "block_size": 32}
PACKED = (
    "DequantizePacked",
    {"opset": 29, "format": "gguf:q4_0", "shape": [2, 32], "output_dtype": 1},
)
ROW, CODES, SCALES = floats(1, 64), ones(8, 2, 16), floats(8, 2)


@pytest.mark.parametrize(
    ("node", "inputs", "changes", "message"),
    [
        (PRODUCT, (ROW, ones(8, 2, 15), SCALES), {}, "B must have 256 elements, not 240"),
        (PRODUCT, (ROW, CODES, floats(8, 3)), {}, "the scales must have 16 elements, not 24"),
        (PRODUCT, (ROW, CODES, SCALES, ones(8, 2)), {}, "the zero points must have 8 elements"),
        (PRODUCT, (ROW, CODES, SCALES), {"block_size": 24}, "blocks of 24 elements of 4 bits"),
        (LINEAR, (ones(8, 64), floats(8, 3)), {}, "and of blocks differ: 3 and 2"),
        (LINEAR, (ones(8, 64), SCALES, ones(8, 1)), {}, "and of blocks differ: 1 and 2"),
        (PACKED, (ones(35),), {}, "the bytes is 35, not 36"),
        (PACKED, (ones(36),), {"shape": [4, 16]}, "must be a multiple of 32, not 16"),
    ],
)
def test_malformed_blocks(node, inputs, changes, message):
    with refused(message):
        run(*node_model(node[0], *inputs, **node[1] | changes))
