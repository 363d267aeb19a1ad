"""A dump traces each weight to the operator that reads it, and not to the model's input."""

import numpy as np
import torch
from onnx import numpy_helper
from support.onnx_models import text_model

from occ import ONNXFrontend, PyTorchFrontend
from occ.ir.graph import Constant
from occ.targets import TargetArch


def weight_sources(program):
    constants = (node for node in program.graph.nodes if isinstance(node, Constant))
    return {node.weight.name: node.sources for node in constants if node.weight.name != "constant"}


def test_onnx_initializers():
    model = text_model("""g (float[1, 2, 9, 9] pixels) => (float[1, 5] y) {
        [stem] c = Conv(pixels, filters, stem_bias)
        [flat] f = Flatten(c)
        [head] y = Gemm(f, matrix, head_bias)
    }""")
    shapes = {"filters": (3, 2, 1, 1), "stem_bias": 3, "matrix": (243, 5), "head_bias": 5}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in shapes.items()
    )
    assert weight_sources(ONNXFrontend().load(model, TargetArch.detect_host())) == {
        "filters": ("stem",),
        "stem_bias": ("stem",),
        "matrix": ("head",),
        "head_bias": ("head",),
    }


def test_pytorch_parameters():
    layers = torch.nn.Conv2d(2, 3, 1), torch.nn.Flatten(), torch.nn.Linear(243, 5)
    program = PyTorchFrontend().load(
        torch.nn.Sequential(*layers),
        TargetArch.detect_host(),
        example_inputs=torch.ones(1, 2, 9, 9),
    )
    assert list(weight_sources(program).values()) == [("0/conv2d",)] * 2 + [("2/linear",)] * 2
