"""Models written in the `onnx` dialect and read back."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from frontends.onnx.test_node_suite import all_cases
from support.onnx_models import FULL, assert_close, floats, refused, run, text_model

import occ
from occ.driver.loading import load_source
from occ.frontends.common.protocol import Choices, Text
from occ.frontends.onnx.dialect.writer import write_dialect


def compiled(tmp_path, text):
    (path := tmp_path / "model.mlir").write_text(text)
    return occ.compile(path, threads=1)


def function(body, type="tensor<2xf32>"):
    return f"func.func @main_graph(%x: {type}) -> {type} {{\n{body}\nreturn %y : {type} }}"


def test_the_node_suites_models_keep_their_signatures(tmp_path):
    target, count = occ.TargetArch.detect_host(), 0
    for name, case in list(all_cases().items())[:: 3 if FULL else 23]:
        text = Text(write_dialect(case.model), tmp_path / name)
        try:
            expected = occ.ONNXFrontend().load(case.model, target).signature
        except occ.OccError:
            continue
        if "__elided__" not in text.text:
            assert load_source(text, target, None, Choices()).program.signature == expected, name
            count += 1
    assert count > 50


def test_regions_functions_and_odd_names_survive(tmp_path):
    model = text_model(
        """g (int64 n, float[m, 2] "x \\"é") => (float[m, 2] "%0", float[?, m, 2] all) {
            "%0", all = Loop(n, "", "x \\"é") <body = b (int64 i, bool c, float[m, 2] a)
                    => (bool c, float[m, 2] next, float[m, 2] a) {
                first = Cast<to = 9>(i)
                next = If(first) <
                    else_branch = e () => (float[m, 2] r) { r = local.Twice(a) },
                    then_branch = t () => (float[m, 2] r) { r = Elu<alpha = 0.3>(a) }
                >
            }>
        }
        <domain: "local", opset_import: ["": 21]> Twice (x) => (y) { y = Add(x, x) }"""
    )
    feeds = {"n": np.array(3), 'x "é': floats(4, 2)}
    results = compiled(tmp_path, write_dialect(model)).run(feeds)
    assert list(results) == ["%0", "all"]
    assert_close(list(results.values()), run(model, feeds))


def test_constants_of_every_width(tmp_path):
    reals = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.float64]
    arrays = [np.array([0.1, -np.inf, np.nan, -0.0], dtype) for dtype in reals]
    arrays += [np.array([-8, 7], ml_dtypes.int4), np.uint8([255, 255]), np.array([True, False])]
    tensors = [onnx.numpy_helper.from_array(x, f"c{k}") for k, x in enumerate(arrays)]
    infos = [onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in tensors]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], infos, tensors))
    assert_close(compiled(tmp_path, write_dialect(model))(), arrays, 0, 0)


def test_calls_and_constants_in_hexadecimal(tmp_path):
    text = function("""
        %c = onnx.Constant dense<"0x003C00C0"> : tensor<2xf16>
        %w = "onnx.Cast"(%c) {saturate = 1 : si64, to = f32} : (tensor<2xf16>) -> tensor<2xf32>
        %y = func.call @times(%x, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>""")
    text += """func.func private @times(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
        %0 = "onnx.Mul"(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
        return %0 : tensor<2xf32>
    }"""
    assert_close([compiled(tmp_path, text)(floats(2))], [floats(2) * np.float32([1, -2])])


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("onnx.Constant dense_resource<__elided__> : tensor<2xf32>", "left out of the file"),
        ('"onnx.Foo"() : () -> tensor<2xf32>', "unsupported operators at opset 29: Foo"),
        ('"onnx.Add"(%x) : (tensor<2xf32>) -> tensor<2xf32>', "'line 2' (Add): it has 1 inputs"),
        (
            '"onnx.Neg"(%x) {a = #onnx.b} : (tensor<2xf32>) -> tensor<2xf32>',
            "line 2: attribute 'a'",
        ),
        ('"onnx.If"() ({}, {}) : () -> tensor<2xf32>', "a region must have one block"),
        (f'"onnx.Abs"() {{a = dense<0> : tensor<{2**40}xi8>}} : () -> tensor<2xf32>', "the limit"),
    ],
)
def test_refusals(tmp_path, operation, message):
    with refused(message):
        compiled(tmp_path, function(f"%y = {operation}"))
