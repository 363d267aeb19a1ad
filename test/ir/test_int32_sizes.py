"""Sizes that pass through int32: values wrap, and shapes are checked to fit."""

import numpy as np
from support.onnx_models import refused, run, text_model

import occ
from occ.frontends.onnx.frontend import ONNXFrontend
from occ.ir.graph import Size
from occ.targets import TargetArch

THROUGH_INT32 = """
    shape = Shape(x)
    factor = Constant<value = int64[1] {FACTOR}>()
    scaled = Mul(shape, factor)
    narrow = Cast<to = 6>(scaled)
    wide = Cast<to = 7>(narrow)
"""


def model(result, factor, rest):
    body = THROUGH_INT32.replace("FACTOR", str(factor))
    return text_model(f"main (float[n] x) => ({result}) {{ {body} {rest} }}")


def test_a_value_wraps():
    sizes = model("int64[1] wide, bool[1] less", 50000, "less = Less(wide, factor)")
    for count, wanted in ((3, 150000), (100000, 705032704), (50000, -1794967296)):
        wide, less = run(sizes, {"x": np.zeros(count, np.float32)})
        assert (wide.item(), less.item()) == (wanted, wanted < 50000)


def test_a_shape_stays_the_same_symbol():
    reshaped = model("float[?] y", 1, "z = Reshape(x, wide) y = Add(x, z)")
    program = ONNXFrontend().load(reshaped, TargetArch.detect_host())
    assert program.signature.outputs[0].shape == ("n",)
    assert not any(isinstance(node, Size) for node in program.graph.nodes)
    np.testing.assert_array_equal(run(reshaped, {"x": np.float32([1, 2])})[0], [2, 4])


def test_a_shape_that_does_not_fit_is_an_error():
    sliced = occ.compile(model("float[?] y", 50000, "y = Slice(x, shape, wide)"))
    assert sliced(np.zeros(3, np.float32)).shape == (0,)
    with refused("a size of 5000000000 does not fit in the model's int32"):
        sliced(np.zeros(100000, np.float32))
