"""The numbers of StableHLO, MHLO and TOSA files, in the spellings that JAX does not write."""

import io
import math
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support.sums import assert_sums

import occ
from occ.frontends.common.parsing import parse


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def hexadecimal(array):
    return array.tobytes().hex().upper()


def test_embedded_weights_in_text_and_in_bytecode(build, load, tmp_path):
    dense, blob, narrow = floats(3, 50), floats(50), floats(150).astype(ml_dtypes.bfloat16)
    text = f"""
    func.func @main(%x: tensor<?x3xf32>) -> (tensor<?x50xf32>, tensor<150xbf16>, tensor<3xf16>) {{
      %w = stablehlo.constant dense<"0x{hexadecimal(dense)}"> : tensor<3x50xf32>
      %b = stablehlo.constant dense_resource<bias> : tensor<50xf32>
      %n = stablehlo.constant dense<"0x{hexadecimal(narrow)}"> : tensor<150xbf16>
      %h = stablehlo.constant dense<[0.1, 0xFC00, -2.0]> : tensor<3xf16>
      %p = stablehlo.dot %x, %w : (tensor<?x3xf32>, tensor<3x50xf32>) -> tensor<?x50xf32>
      %s = shape.shape_of %p : tensor<?x50xf32> -> tensor<2xindex>
      %c = stablehlo.dynamic_broadcast_in_dim %b, %s, dims = [1]
          : (tensor<50xf32>, tensor<2xindex>) -> tensor<?x50xf32>
      %y = stablehlo.add %p, %c : tensor<?x50xf32>
      return %y, %n, %h : tensor<?x50xf32>, tensor<150xbf16>, tensor<3xf16>
    }}
    {{-# dialect_resources: {{ builtin: {{ bias: "0x04000000{hexadecimal(blob)}" }} }} #-}}"""
    bytecode = io.BytesIO()
    parse(text, Path("m.mlir")).operation.write_bytecode(bytecode)
    (tmp_path / "m.mlirbc").write_bytes(bytecode.getvalue())
    for model in (build(text), occ.compile(tmp_path / "m.mlirbc", threads=1)):
        y, same, halves = model(x := floats(4, 3))
        assert_sums(y, x @ dense + blob, abs(x) @ abs(dense) + abs(blob))
        assert_array_equal(same, narrow, strict=True)
        assert_array_equal(halves, np.float16([0.1, -np.inf, -2]), strict=True)
    shown = load(text).input_text()
    assert "stablehlo.dot" in shown and len(shown) < 1500
    assert hexadecimal(blob)[:16] not in shown


def test_chlo_and_the_operations_of_other_exporters(build):
    model = build("""
    !m = tensor<2x3xf32>
    !v = tensor<3xf32>
    !s = tensor<f32>
    func.func @main(%x: !m, %v: !v, %p: tensor<i1>) -> (!m, !m, !m, !m, tensor<2x2xi32>, !m) {
      %sum = chlo.broadcast_add %x, %v : (!m, !v) -> !m
      %erfc = chlo.erfc %sum : !m -> !m
      %var = stablehlo.abs %v : !v
      %norm = "stablehlo.batch_norm_inference"(%x, %v, %v, %v, %var)
          {epsilon = 0.5 : f32, feature_index = 1 : i64} : (!m, !v, !v, !v, !v) -> !m
      %wide = stablehlo.broadcast %v, sizes = [2] : (!v) -> !m
      %pair = stablehlo.tuple %x, %wide : tuple<!m, !m>
      %picked = "stablehlo.if"(%p) ({
        %second = stablehlo.get_tuple_element %pair[1] : (tuple<!m, !m>) -> !m
        stablehlo.return %second : !m
      }, {
        %logistic = stablehlo.logistic %x : !m
        stablehlo.return %logistic : !m
      }) : (tensor<i1>) -> !m
      %mapped = "stablehlo.map"(%x, %wide) ({
      ^bb0(%a: !s, %b: !s):
        %d = stablehlo.subtract %a, %b : !s
        stablehlo.return %d : !s
      }) {dimensions = array<i64: 0, 1>} : (!m, !m) -> !m
      %top:2 = chlo.top_k(%x, k = 2) : !m -> (tensor<2x2xf32>, tensor<2x2xi32>)
      %q = stablehlo.uniform_quantize %x : (!m) -> tensor<2x3x!quant.uniform<i8:f32, 0.25:3>>
      %dq = stablehlo.uniform_dequantize %q : (tensor<2x3x!quant.uniform<i8:f32, 0.25:3>>) -> !m
      return %erfc, %norm, %picked, %mapped, %top#1, %dq : !m, !m, !m, !m, tensor<2x2xi32>, !m
    }""")
    x, v = floats(2, 3), floats(3)
    erfc, norm, picked, mapped, top, rounded = model(x, v, np.False_)
    assert_allclose(erfc, np.vectorize(math.erfc)(x + v), 1e-5)
    assert_allclose(norm, (x - v) / np.sqrt(abs(v) + 0.5) * v + v, 1e-5)
    assert_allclose(picked, 1 / (1 + np.exp(-x)), 1e-5)
    assert_array_equal(mapped, x - v)
    assert_array_equal(top, np.argsort(-x)[:, :2])
    assert_array_equal(rounded, np.round(x * 4) / 4)
    assert_array_equal(model(x, v, np.True_)[2], [v, v])


def test_chlo_broadcasts_sizes_that_are_known_only_at_run_time(build):
    model = build("""
    !m = tensor<?x?xf32>
    func.func @main(%x: !m, %v: tensor<?xf32>) -> (!m, tensor<?x?xi1>) {
      %two = "chlo.constant_like"(%x) {value = 2.0 : f32} : (!m) -> !m
      %y = chlo.broadcast_multiply %x, %two : (!m, !m) -> !m
      %z = chlo.broadcast_subtract %y, %v {broadcast_dimensions = array<i64: 0>}
          : (!m, tensor<?xf32>) -> !m
      %c = chlo.broadcast_compare %x, %z {comparison_direction = #chlo<comparison_direction LT>}
          : (!m, !m) -> tensor<?x?xi1>
      return %z, %c : !m, tensor<?x?xi1>
    }""")
    for x, v in ((floats(3, 5), floats(3)), (floats(1, 2), floats(4))):
        z, is_less = model(x, v)
        assert_array_equal(z, 2 * x - v[:, None])
        assert_array_equal(is_less, x < z)


def test_stablehlo_beside_upstream_dialects(build):
    model = build("""
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = stablehlo.negate %x : tensor<3xf32>
      %z = math.ceil %y : tensor<3xf32>
      return %z : tensor<3xf32>
    }""")
    assert_array_equal(model(x := floats(3)), np.ceil(-x))


def test_mhlo(build):
    model = build("""
    func.func @main(%x: tensor<1x4x4x2xf32> {mhlo.sharding = ""}, %w: tensor<2x2x2x3xf32>)
        -> tuple<tensor<1x2x2x3xi1>, tensor<1x1x1x3xf32>> {
      %y = mhlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
          window = {stride = [2, 2]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64,
          precision_config = [#mhlo<precision DEFAULT>, #mhlo<precision DEFAULT>]}
          : (tensor<1x4x4x2xf32>, tensor<2x2x2x3xf32>) -> tensor<1x2x2x3xf32>
      %zero = mhlo.constant dense<0.0> : tensor<f32>
      %zeros = "mhlo.broadcast_in_dim"(%zero) {broadcast_dimensions = dense<> : tensor<0xi64>}
          : (tensor<f32>) -> tensor<1x2x2x3xf32>
      %above = "mhlo.compare"(%y, %zeros) {comparison_direction = #mhlo<comparison_direction GT>}
          : (tensor<1x2x2x3xf32>, tensor<1x2x2x3xf32>) -> tensor<1x2x2x3xi1>
      %sums = "mhlo.reduce_window"(%y, %zero) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = mhlo.add %a, %b : tensor<f32>
        mhlo.return %c : tensor<f32>
      }) {window_dimensions = dense<[1, 2, 2, 1]> : tensor<4xi64>,
          window_strides = dense<1> : tensor<4xi64>}
          : (tensor<1x2x2x3xf32>, tensor<f32>) -> tensor<1x1x1x3xf32>
      %copy = mhlo.copy %sums : tensor<1x1x1x3xf32>
      %both = mhlo.tuple %above, %copy : tuple<tensor<1x2x2x3xi1>, tensor<1x1x1x3xf32>>
      return %both : tuple<tensor<1x2x2x3xi1>, tensor<1x1x1x3xf32>>
    }""")
    x, w = floats(1, 4, 4, 2), floats(2, 2, 2, 3)
    y = np.einsum("hpwqi,pqio->hwo", x.reshape(2, 2, 2, 2, 2), w)[None]
    above, sums = model(x, w)
    assert_array_equal(above, y > 0)
    assert_allclose(sums, y.sum((1, 2), keepdims=True), 1e-5)


def test_a_tosa_loop(build):
    model = build(
        """
    !s = tensor<i32>
    func.func @main(%x: !s) -> !s {
      %r = "tosa.while_loop"(%x) ({
      ^bb0(%a: !s):
        %limit = "tosa.const"() {values = dense<30> : !s} : () -> !s
        %more = tosa.greater %limit, %a : (!s, !s) -> tensor<i1>
        tosa.yield %more : tensor<i1>
      }, {
      ^bb0(%a: !s):
        %twice = tosa.add %a, %a : (!s, !s) -> !s
        tosa.yield %twice : !s
      }) : (!s) -> !s
      return %r : !s
    }""",
        foreign=1,
    )
    assert model(np.int32(3)) == 48


def test_tosa(build):
    w = floats(1, 4, 5)
    model = build(
        f"""
    !x = tensor<1x6x6x4xf32>
    !p = tensor<1x3x3x4xf32>
    !y = tensor<1x9x5xf32>
    !z = tensor<1xf32>
    func.func @main(%x: !x) -> (!y, tensor<1x9xi32>, !p, tensor<1x9x5xi8>) {{
      %zero = "tosa.const"() {{values = dense<0.0> : !z}} : () -> !z
      %w = "tosa.const"() {{values = dense_resource<w> : tensor<1x4x5xf32>}}
          : () -> tensor<1x4x5xf32>
      %max = "tosa.max_pool2d"(%x) {{kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>,
          pad = array<i64: 0, 0, 0, 0>}} : (!x) -> !p
      %mean = "tosa.avg_pool2d"(%x, %zero, %zero) {{acc_type = f32, kernel = array<i64: 2, 2>,
          stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}} : (!x, !z, !z) -> !p
      %shape = "tosa.const_shape"() {{values = dense<[1, 9, 4]> : tensor<3xindex>}}
          : () -> !tosa.shape<3>
      %rows = tosa.reshape %max, %shape : (!p, !tosa.shape<3>) -> tensor<1x9x4xf32>
      %y = tosa.matmul %rows, %w, %zero, %zero
          : (tensor<1x9x4xf32>, tensor<1x4x5xf32>, !z, !z) -> !y
      %top = "tosa.reduce_max"(%y) {{axis = 2 : i32}} : (!y) -> tensor<1x9x1xf32>
      %gap = tosa.sub %y, %top : (!y, tensor<1x9x1xf32>) -> !y
      %e = tosa.exp %gap : (!y) -> !y
      %best = "tosa.argmax"(%y) {{axis = 2 : i32}} : (!y) -> tensor<1x9xi32>
      %bytes = tosa.cast %y : (!y) -> tensor<1x9x5xi8>
      return %e, %best, %mean, %bytes : !y, tensor<1x9xi32>, !p, tensor<1x9x5xi8>
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{hexadecimal(w)}" }} }} #-}}""",
        foreign=1,
    )
    windows = (x := floats(1, 6, 6, 4)).reshape(1, 3, 2, 3, 2, 4)
    y = windows.max((2, 4)).reshape(1, 9, 4) @ w
    powers, best, means, rounded = model(x)
    assert_allclose(powers, np.exp(y - y.max(2, keepdims=True)), 1e-5)
    assert_array_equal(best, y.argmax(2))
    assert_sums(means, windows.mean((2, 4)), abs(windows).mean((2, 4)))
    assert_array_equal(rounded, np.round(y))
