"""A model's structure: its inputs, its functions, and the ways in which it can be malformed."""

import numpy as np
import onnx
import pytest
from support.onnx_models import assert_close, check, floats, refused, run, text_model

import occ
from occ import onnx_backend

PAIR = "g (float[n, 3] x, float[n, ?] y) => (float[n, ?] z) { z = Concat<axis = 1>(x, y) }"
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>\n'


def load(model, **sizes):
    return occ.ONNXFrontend().load(model, occ.TargetArch.detect_host(), **sizes)


def unary(body, functions=""):
    return text_model(f"g (float[2, 3] x) => (float[2, 3] y) {{ {body} }}\n{functions}")


@pytest.mark.parametrize(
    ("sizes", "shapes"),
    [
        ({}, [("n", 3), ("n", "y_dim1")]),
        ({"dims": {"n": 2}}, [(2, 3), (2, "y_dim1")]),
        ({"shapes": {"y": (4, 5)}}, [(4, 3), (4, 5)]),
    ],
)
def test_sizes_fix_every_input_that_shares_a_dimension(sizes, shapes):
    assert [spec.shape for spec in load(text_model(PAIR), **sizes).signature.inputs] == shapes


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"shapes": {"w": (1,)}}, "there is no input 'w'; the inputs are 'x', 'y'"),
        ({"shapes": {"x": (3,)}}, "rank 2 (n x 3), but --shape gives 3\n  try: --shape x=1x3"),
        ({"shapes": {"x": (1, 4)}}, "input 'x' is n x 3, but --shape gives 1x4"),
        ({"shapes": {"x": (1, 3), "y": (2, 3)}}, "with n = 1, but --shape gives 2x3"),
        ({"dims": {"m": 1}}, "there is no dimension 'm'"),
    ],
)
def test_wrong_sizes(sizes, message):
    with refused(message) as error:
        load(text_model(PAIR), **sizes)
    assert error.type is occ.UsageError


def test_an_input_of_unknown_rank_needs_a_shape():
    model = text_model("g (float[] x) => (float[] y) { y = Neg(x) }")
    with refused("input 'x' has no declared rank"):
        load(model)
    assert load(model, shapes={"x": (2, 5)}).signature.outputs[0].shape == (2, 5)


def test_outputs_may_be_inputs_constants_or_the_same_tensor():
    model = text_model(
        """g (float[3] x, float[1] w = {2}) => (float[3] x, float[1] w, float[3] y, float[3] z) {
            y = Mul(x, w)
            z = Identity(y)
        }"""
    )
    check(model, {"x": floats(3)})


def test_nodes_may_come_in_any_order():
    x = floats(2, 3)
    assert_close(run(unary("y = Add(a, b) b = Neg(a) a = Abs(x)"), {"x": x}), [x * 0])


def test_functions_nest_and_take_attributes_and_optional_inputs():
    model = unary(
        "a = local.Outer<slope = 0.5>(x) y = local.Outer(a)",
        f"""{FUNCTION} Outer <slope: float = 0.25> (x) => (y) {{
            y = local.Inner<alpha: float = @slope>(x)
        }}
        {FUNCTION} Inner <alpha> (x, low) => (y) {{
            a = LeakyRelu<alpha: float = @alpha>(x)
            y = Clip(a, low)
        }}""",
    )
    x = floats(2, 3)
    check(model, {"x": x}, [np.where(x < 0, x / 8, x)])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Foo(x) b = Foo(a) y = local.Bar(b)", "Foo (2 nodes), local.Bar (1 node)"),
        ("a = Add(x, y) y = Neg(a)", "the graph has a cycle: "),
        ("y = Add(x, w)", "node 'Add_0' (Add): nothing defines its input 'w'"),
        ("a = Neg(x)", "nothing defines the output 'y'"),
        ("y = Neg(x) y = Abs(x)", "node 'Abs_1' defines 'y' again"),
        ("y = Add(x)", "it has 1 inputs, but takes 2"),
        ("y = Clip(, x)", "its input input is missing"),
        ("y = Not(x)", "its input X cannot be tensor(float)"),
        ("s = Shape(x) y = Add(x, s)", "differ in type: tensor(float) and tensor(int64)"),
        ("y = Neg<alpha = 1>(x)", "it has no attribute 'alpha' at this opset"),
        ("y = Softmax<axis = 1.0>(x)", "attribute 'axis' must be int"),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ("y = Concat(x)", "attribute 'axis' is missing"),
        ('y = Gelu<approximate = "fast">(x)', "is 'fast', not one of none, tanh"),
        ("y = Cast<to = 8>(x)", "the element type string is not supported"),
        ("y = Cast<to = 7>(x)", "output 'y' is declared as float, but is int64"),
        ("y = Constant<value = float[2, 3] {1}>()", "does not fill the shape [2, 3]"),
        (f"s = Constant<value_ints = {[2**30] * 2}>() y = ConstantOfShape(s)", "past the limit"),
        (f"s = Constant<value_ints = {[1] * 33}>() y = Expand(x, s)", "the limit is 32"),
    ],
    ids=lambda text: text[:30],
)
def test_malformed_models(body, message):
    with refused(message):
        load(unary(body))


def test_an_attribute_that_is_not_read_is_an_error():
    model = text_model("g (float[2] x) => (float[2] y) { y = Add<broadcast = 1>(x, x) }", opset=6)
    with refused("attribute 'broadcast' is not supported"):
        load(model)


def test_a_newer_opset_is_refused():
    with refused("it uses opset 99"):
        load(text_model(PAIR, opset=99))


def test_a_function_may_not_call_itself():
    with refused("nest past the limit of 32"):
        load(unary("y = local.F(x)", FUNCTION + "F (x) => (y) { y = local.F(x) }"))


def test_functions_that_multiply_are_refused_before_they_expand():
    doubling = (
        f"{FUNCTION} F{k} (x) => (y) {{ a = local.F{k + 1}(x) y = local.F{k + 1}(a) }}\n"
        for k in range(30)
    )
    last = FUNCTION + "F30 (x) => (y) { y = Neg(x) }"
    with refused("past the limit of 1,000,000 nodes"):
        load(unary("y = local.F0(x)", "".join(doubling) + last))


def test_the_backend_takes_inputs_in_order_or_by_name():
    x, y = floats(2, 3), floats(2, 1)
    prepared, expected = onnx_backend.prepare(text_model(PAIR)), np.hstack([x, y])
    assert_close([prepared.run([x, y])[0], prepared.run({"y": y, "x": x})["z"]], [expected] * 2)
    assert_close(onnx_backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [x]), [-x])
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
    assert not onnx_backend.is_compatible(unary("y = Foo(x)"))
