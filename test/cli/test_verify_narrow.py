"""`occ verify` passes healthy narrow models, and still fails broken ones."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from codegen.cpu.test_narrow_weights import Net
from support.kernel_cases import Case, given, weight

from occ.ir.graph import Constant
from occ.ir.weights import Weight


def chain(step, **tensors):
    """Three layers, from x0 to y."""
    text = " ".join(step.format(k=k, x=f"x{k}", y=f"x{k + 1}") for k in range(3))
    return Case(f"{text} y = Identity (x3)", x0=given(48, 128), **tensors).model()


def qdq():
    step = """q{k} = QuantizeLinear ({x}, s, z) r{k} = DequantizeLinear (q{k}, s, z)
        v{k} = DequantizeLinear <axis = 1> (w, scales) {y} = MatMul (r{k}, v{k})"""
    w, scales = weight(128, 128, dtype="int8"), weight(128, between=(0.002, 0.004))
    return chain(step, s=0.037, z=np.uint8(128), w=w, scales=scales)


def half():
    step = """h{k} = Cast <to = 10> ({x}) p{k} = MatMul (h{k}, w) m{k} = Mul (p{k}, scales)
        t{k} = Tanh (m{k}) {y} = Cast <to = 1> (t{k})"""
    scales = weight(128, dtype="float16", between=(0.05, 0.1))
    return chain(step, w=weight(128, 128, dtype="float16"), scales=scales)


def four_bit():
    net = Net(21)
    net.n_bits(128, 64, zeros="packed", accuracy_level=4)
    return net.model(48)


def wrong_scale(array):
    """Only one column's."""
    if array.dtype == np.float32 and array.size in (128, 256):
        return np.where(array == array.max(), array * 1.5, array)
    return array


def swapped_nibbles(array):
    return array << 4 | array >> 4 if array.dtype == np.uint8 and array.size > 1000 else array


@pytest.mark.parametrize(
    ("model", "spoil"),
    [(qdq, wrong_scale), (half, wrong_scale), (four_bit, wrong_scale), (four_bit, swapped_nibbles)],
)
def test_healthy_and_broken(command, pipeline_with, model, spoil):
    def spoil_weights(program):
        for number, node in enumerate(nodes := program.graph.nodes):
            if isinstance(node, Constant):
                nodes[number] = replace(node, weight=Weight.of("w", spoil(node.weight.load())))

    onnx.save(model(), "net.onnx")
    command("verify", "net.onnx")
    options = "--pipeline", pipeline_with(spoil_weights, "linalg")
    assert "first diverges" in command("verify", "net.onnx", *options, status=1).out


def test_a_given_tolerance_is_not_widened(command):
    onnx.save(half(), "net.onnx")
    command("verify", "net.onnx", "--tolerance", "1e-6", status=1)
