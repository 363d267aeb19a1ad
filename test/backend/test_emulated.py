"""Whole models, compiled for ARM64 and run in emulators."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from support.accuracy import allowances, difference, model_draws
from support.emulators import run_dylib, run_under_qemu
from support.handmade import build, check

import occ

CONVOLUTIONS = """
net (float[1, 3, 13, 11] x) => (float[1, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    b = Relu (a)
    c = Conv <group = 35, strides = [2, 2], pads = [1, 1, 1, 1]> (b, w2)
    d = MaxPool <kernel_shape = [2, 2]> (c)
    e = Conv <pads = [1, 1, 1, 1]> (d, w3)
    axes = Constant <value_ints = [2, 3]> ()
    f = ReduceMean (e, axes)
    g = Flatten (f)
    y = Gemm (g, w4)
}"""
TRANSFORMER = """
block (float[2, tokens, 40] x) => (float[2, tokens, 40] y) {
    normal = LayerNormalization (x, gain, bias)
    q = MatMul (normal, wq)
    k = MatMul (normal, wk)
    kt = Transpose <perm = [0, 2, 1]> (k)
    scores = MatMul (q, kt)
    attention = Softmax (scores)
    mixed = MatMul (attention, normal)
    up = MatMul (mixed, w1)
    active = Gelu (up)
    down = MatMul (active, w2)
    y = Add (down, x)
}"""
MODELS = {
    "convolutions": (
        CONVOLUTIONS,
        {
            "w1": (35, 3, 3, 3),
            "b1": (35,),
            "w2": (35, 1, 3, 3),
            "w3": (64, 35, 3, 3),
            "w4": (64, 10),
        },
        (1, 3, 13, 11),
    ),
    "transformer": (
        TRANSFORMER,
        {
            "gain": (40,),
            "bias": (40,),
            "wq": (40, 24),
            "wk": (40, 24),
            "w1": (40, 67),
            "w2": (67, 40),
        },
        (2, 13, 40),
    ),
}


def random(shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 3


def model_of(graph, weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {graph}')
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random(shape), name))
    return model


def compile_to(path, model, target):
    onnx.save(model, source := path.with_suffix(".onnx"))
    occ.CPUCompiler(target).compile(source, path)
    return path


def test_the_runtime_in_a_dylib(tmp_path):
    library = build(tmp_path / "model.dylib", "apple-m1")
    check(SimpleNamespace(run=lambda inputs: run_dylib(library, inputs)))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("target", "file", "emulate"),
    [
        ("apple-m1", "model.dylib", run_dylib),
        ("neoverse-n1", "model.so", run_under_qemu),
        ("neoverse-v1", "model.so", run_under_qemu),
    ],
)
def test_numbers(tmp_path, name, target, file, emulate):
    graph, weights, shape = MODELS[name]
    model, inputs = model_of(graph, weights), {"x": random(shape)}
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    actual = emulate(compile_to(tmp_path / file, model, target), inputs)["y"]
    allowed = allowances([expected], model_draws(model, inputs))
    assert difference([actual], [expected], allowed) is None
