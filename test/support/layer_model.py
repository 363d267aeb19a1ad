"""A one-layer model, with a symbolic batch, that the driver's and the command's tests compile."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

import occ

TEXT = """
<ir_version: 9, opset_import: ["" : 20]>
layer (float[batch, 24] x) => (float[batch, 12] y) {
    [product] p = MatMul (x, w)
    [scale] s = Mul (p, k)
    [relu] y = Relu (s)
}
"""
X = np.random.default_rng(0).standard_normal((3, 24), np.float32)

# For tests that need a process of their own.
OCC = [sys.executable, "-m", "occ"]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def weight(seed):
    return np.random.default_rng(seed).standard_normal((24, 12), np.float32)


def layer(seed=1):
    model = onnx.parser.parse_model(TEXT)
    scale = numpy_helper.from_array(np.array(2.5, np.float32), "k")
    model.graph.initializer.extend([numpy_helper.from_array(weight(seed), "w"), scale])
    return model


def save_layer(path="layer.onnx", seed=1, **options):
    onnx.save(layer(seed), path, "protobuf", **options)
    return Path(path)


def expected(seed=1, scale=2.5):
    return np.maximum(X @ weight(seed) * scale, 0)


def assert_right(model, seed=1, scale=2.5):
    model = model if callable(model) else occ.load(model)
    np.testing.assert_allclose(model(X), expected(seed, scale), rtol=1e-5, atol=1e-5)


def contents(folder="."):
    """Every file and folder below `folder`, hidden ones too, with the files' bytes."""
    paths = sorted(Path(folder).rglob("*"))
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}
