"""`--quantize` and `--precision`: what they store, how accurate they are, and what they say."""

import json
import re
from collections import Counter

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, given, weight
from support.onnx_models import floats, refused

import occ
from occ.passes.graph._block_scales import relative_loss

LAYERS = Case(
    "a = Gather (table, ids) b = MatMul (a, w1) c = Tanh (b)"
    " d = Gemm <transB = 1> (c, w2) y = MatMul (d, w3)",
    ids=given(7, dtype="int64", between=(0, 50)),
    table=weight(50, 128, between=(-0.2, 0.2)),
    w1=weight(128, 384, between=(-0.5, 0.5)),
    w2=weight(256, 384),
    w3=weight(256, 64),
)
CONVOLUTIONS = Case(
    "a = Conv <pads = [1, 1, 1, 1]> (x, w1) b = Relu (a) y = Conv <pads = [1, 1, 1, 1]> (b, w2)",
    x=given(1, 64, 24, 24),
    w1=weight(64, 64, 3, 3),
    w2=weight(64, 64, 3, 3),
)


def error_of(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("case", [LAYERS, CONVOLUTIONS], ids=["layers", "convolutions"])
@pytest.mark.parametrize(
    ("kind", "share", "error"),
    [("f16", 0.51, 1e-3), ("bf16", 0.51, 8e-3), ("int8", 0.27, 2e-2), ("int4", 0.17, 0.16)],
)
def test_sizes_and_errors(command, case, kind, share, error):
    onnx.save(case.model(), "net.onnx")
    printed = command("compile", "net.onnx", "--quantize", kind, "--json")
    report = json.loads(printed.out)
    assert report["bytes_before_quantizing"] == sum(x.nbytes for x in case.constants().values())
    assert report["weight_bytes"] <= share * report["bytes_before_quantizing"]
    assert re.search(r"kB of weights \(from \d+\.\d kB\)", printed.err)
    for model in occ.load("net.so"), occ.compile("net.steps/step1_linalg.mlir"):
        assert 1e-5 < error_of(model.run(case.feeds(0))["y"], case.expected(0)[0]) < error
    command("verify", "net.onnx", "--quantize", kind)


@pytest.mark.parametrize("type", [np.float16, ml_dtypes.bfloat16])
def test_floats_are_rounded_to_nearest(type):
    case, kind = (
        Case("y = MatMul (x, w)", x=given(5, 96), w=weight(96, 70)),
        type.__name__.replace("loat", ""),
    )
    x, w = case.feeds(0)["x"], case.constants()["w"].astype(type).astype(np.float64)
    assert error_of(occ.compile(case.model(), quantize=kind)(x), x @ w) < 1e-6


def test_f16_precision_rounds_both_operands():
    case = Case("y = MatMul (x, w)", x=given(5, 96), w=weight(96, 70))
    x, w = case.feeds(0)["x"], case.constants()["w"]
    want = np.float64(np.float16(x)) @ np.float64(np.float16(w))
    assert error_of(occ.compile(case.model(), precision="f16")(x), want) < 1e-6


def test_f32_precision_keeps_the_activations_as_they_are():
    case = Case("y = MatMul (x, w)", x=given("n", 100), w=weight(100, 70))
    model, x = occ.compile(case.model(), quantize="int4", precision="f32"), floats(3, 100)
    assert error_of(model(x), x @ np.float64(model(np.eye(100, dtype=np.float32)))) < 1e-6


@pytest.mark.parametrize("kind", ["f16", "int8", "int4"])
@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_weights_of_any_magnitude(kind, factor):
    w, x = floats(96, 70) * np.float32(factor), floats(5, 96)
    model = occ.compile(Case("y = MatMul (x, w)", x=given(5, 96), w=w).model(), quantize=kind)
    assert error_of(np.float64(model(x)), np.float64(x) @ w) < (0.1 if kind == "int4" else 0.01)


def test_an_infinite_weight_stays_infinite():
    w, x = floats(96, 70), abs(floats(5, 96))
    w[3, 4] = np.inf
    y = occ.compile(Case("y = MatMul (x, w)", x=given(5, 96), w=w).model(), quantize="int4")(x)
    np.testing.assert_array_equal(np.isinf(y), np.isinf(x @ w))


def test_the_search_beats_the_largest_weights_scale():
    blocks = floats(500, 32)
    scales = np.take_along_axis(blocks, abs(blocks).argmax(1)[:, None], 1) / -8
    plain = error_of(np.rint(blocks / scales).clip(-8, 7) * scales, blocks) ** 2
    assert relative_loss(blocks, 4) < 0.92 * plain


def test_sensitive_weights_are_kept_wider(command):
    onnx.save(LAYERS.model(), "net.onnx")
    dump = command(
        "opt", "net.onnx", "--quantize", "int4", "--stage", "linalg", "--target", "haswell"
    ).out
    stored = Counter()
    for name, shape in re.findall(r"global private @(w\d|table)\w*\(.*tensor<([\dx]+)xi8>", dump):
        stored[name] += np.prod(list(map(int, shape.split("x"))))
    bits = {name: 8 * stored[name] / x.size for name, x in LAYERS.constants().items()}
    assert bits == {"table": 6, "w1": 4, "w2": 4, "w3": 6}


def test_a_small_matrix_is_kept_wider(command):
    layers = "a = MatMul(x, small) b = MatMul(a, large) y = MatMul(b, last)"
    weights = {"small": weight(64, 64), "large": weight(64, 1024), "last": weight(1024, 4)}
    onnx.save(Case(layers, x=given(2, 64), **weights).model(), "net.onnx")
    flags = "--quantize", "int4", "--stage", "linalg", "--target", "haswell"
    planes = re.findall(
        r"global private @(small|large)\w*\(.*xi8>", command("opt", "net.onnx", *flags).out
    )
    assert sorted(planes) == ["large", "small", "small"]


def test_an_option_that_changes_nothing_says_so(command):
    onnx.save(Case("y = MatMul (x, w)", x=given(5, 16), w=weight(16, 16)).model(), "net.onnx")
    flags = "--quantize", "int8", "--precision", "bf16", "--stop-after", "linalg", "--target"
    notes = command("compile", "net.onnx", *flags, "haswell").err
    assert "--quantize int8 changes nothing" in notes
    assert "--precision bf16 changes nothing on haswell" in notes
    assert "--precision" not in command("compile", "net.onnx", *flags, "cooperlake").err
    error = command("compile", "net.steps/step1_linalg.mlir", "--quantize", "f16", status=2).err
    assert "this dump's quantize is int8" in error


def test_an_unknown_kind():
    with refused("unknown quantize 'int3'"):
        occ.compile(LAYERS.model(), quantize="int3")
