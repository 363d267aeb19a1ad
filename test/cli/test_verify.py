import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from support.layer_model import save_layer
from support.tools import in_full_suite

from occ.analysis.compare import Difference, compare
from occ.analysis.divergence import first_divergence
from occ.ir.graph import Constant
from occ.ir.weights import Weight

BRANCHES = """
<ir_version: 9, opset_import: ["" : 20]>
g (float[4] x) => (float[4] y) {
    a = Neg (x)
    b = Abs (x)
    c = Neg (a)
    d = Abs (b)
    e = Add (c, b)
    f = Abs (d)
    y = Add (e, f)
}
"""


@pytest.mark.parametrize("reference", ["onnxruntime", "onnx.reference"])
def test_a_right_model_passes(command, reference):
    printed = command("verify", save_layer(), "--dim", "batch=3", "--reference", reference).out
    assert reference in printed and printed.splitlines()[1].split()[:2] == ["y", "ok"]


def test_a_miscompiled_node_is_named(command, pipeline_with):
    def negate_matrices(program):
        for index, node in enumerate(nodes := program.graph.nodes):
            if isinstance(node, Constant) and len(node.weight.shape) == 2:
                nodes[index] = replace(node, weight=Weight.of("w", -node.weight.load()))

    options = "--pipeline", pipeline_with(negate_matrices, "linalg"), "--json"
    report = json.loads(command("verify", save_layer(), *options, status=1).out)
    assert not report["passed"] and report["outputs"][0]["error"] > 0.1
    assert report["first_divergence"]["node"] == "product"


@pytest.mark.parametrize(
    ("wrong", "first"),
    [("acey", "a"), ("bdefy", "b"), ("cey", "c"), ("dfy", "d"), ("y", "y"), ("afy", "f")],
)
def test_bisection_finds_a_wrong_node_whose_inputs_are_right(wrong, first):
    def probe(model):
        name = model.graph.output[0].name
        return Difference(name, float(name in wrong), 0, "")

    model = onnx.parser.parse_model(BRANCHES)
    assert first_divergence(model, probe(model), probe).difference.name == first


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([1, 3], [1, 4.0], 0.25),
        ([np.nan, np.inf, 1], [np.nan, np.inf, 2], 0.5),
        ([np.nan], [1.0], math.inf),
        ([1.0], [np.nan], math.inf),
        ([np.inf], [-np.inf], math.inf),
        ([[1.0]], [1.0], math.inf),
        ([], [], 0),
        ([2**62 + 1], [2**62], 2**-62),
        ([True], [False], 1),
    ],
)
def test_with_unknown_terms_the_error_is_relative_to_the_largest_magnitude(got, want, error):
    difference = compare("y", np.array(got), np.array(want), None)
    assert difference.error == error and difference.passed == (error == 0)


@pytest.mark.parametrize(
    ("got", "want", "terms", "passes"),
    [
        ([1e6, 2e-3], [1e6, 1e-3], 0, False),
        ([1e6, 2e-3], [1e6, 1e-3], 100, True),
        ([1, 0.5], [1, 0.4], 1e9, False),
        ([1e-7], [0], math.inf, False),
        ([1e-7], [0], 1, True),
        ([1, 0], [1, 1e-40], 0, True),
    ],
)
def test_an_element_is_judged_by_its_own_terms(got, want, terms, passes):
    assert compare("y", np.float32(got), np.float32(want), None, terms).passed == passes


def save_text(body, outputs="float[64, 64] y", opset=20, **weights):
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} g (float[64, 64] x) => ({outputs}) {{ {body} }}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    onnx.save(model, "a.onnx")
    return "a.onnx"


WEIGHTS = np.random.default_rng(0).standard_normal((64, 64))


def test_wrong_small_values_fail_beside_large_ones(command, pipeline_with):
    def spoil_small_weights(program):
        for index, node in enumerate(nodes := program.graph.nodes):
            if isinstance(node, Constant):
                spoilt = np.where(abs(w := node.weight.load()) < 1e-2, w * 1.01, w)
                nodes[index] = replace(node, weight=Weight.of("w", spoilt))

    model = save_text("y = MatMul (x, w)", w=WEIGHTS * [*[1e5] * 63, 1e-3])
    command("verify", model)
    options = "--pipeline", pipeline_with(spoil_small_weights, "linalg")
    assert ", 63], expected" in command("verify", model, *options, status=1).out


@pytest.mark.parametrize("reference", ["onnxruntime", "onnx.reference"])
@pytest.mark.parametrize("opset", [20, in_full_suite(23)])
def test_cancellation_and_saturation_are_not_errors(command, reference, opset):
    body = """p = MatMul (x, w)  q = MatMul (w, x)  r = Relu (p)  s = Sigmoid (p)  t = Softmax (p)
        e = Erf (p)  f = Add (e, one)  y = Mul (f, q)"""
    outputs = ", ".join(f"float[64, 64] {name}" for name in "prsty")
    printed = command(
        "verify", save_text(body, outputs, opset, w=WEIGHTS, one=1), "--reference", reference
    )
    assert printed.out.count(" ok ") == 5 and "against the largest" not in printed.out


def test_external_data_too_large_for_one_message_is_given_apart(command, monkeypatch):
    monkeypatch.setattr("occ.analysis.reference._PROTOBUF_BYTES", 0)
    model = save_layer(save_as_external_data=True, location="data", size_threshold=64)
    printed = command("verify", model, "--dim", "batch=200", "--tolerance", "1e-6").out
    assert " ok " in printed and "against the largest" not in printed


def test_a_random_output_is_not_compared(command):
    body = "r = RandomNormalLike (x)  y = Add (x, r)  z = Neg (x)"
    report = json.loads(
        command("verify", save_text(body, "float[64, 64] y, float[64, 64] z"), "--json").out
    )
    assert ["random" in output["detail"] for output in report["outputs"]] == [True, False]


def test_mlir_has_no_reference(command):
    Path("a.mlir").write_text("module {}")
    assert "has no reference" in command("verify", "a.mlir", status=2).err
