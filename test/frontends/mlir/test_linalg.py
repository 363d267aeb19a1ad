import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.sums import assert_sums

from occ.errors import OccError


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def test_named_operations(build):
    model = build("""
    func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x5xf32>, %bias: tensor<5xf32>)
        -> (tensor<?x5xf32>, tensor<5x?xf32>, tensor<5xf32>) {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %a, %c0 : tensor<?x?xf32>
      %e = tensor.empty(%n) : tensor<?x5xf32>
      %c = linalg.broadcast ins(%bias : tensor<5xf32>) outs(%e : tensor<?x5xf32>) dimensions = [0]
      %y = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x5xf32>)
                         outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
      %s = linalg.softmax dimension(1) ins(%y : tensor<?x5xf32>)
                          outs(%e : tensor<?x5xf32>) -> tensor<?x5xf32>
      %f = tensor.empty(%n) : tensor<5x?xf32>
      %m = linalg.map { math.tanh } ins(%y : tensor<?x5xf32>) outs(%e : tensor<?x5xf32>)
      %t = linalg.transpose ins(%m : tensor<?x5xf32>) outs(%f : tensor<5x?xf32>)
                            permutation = [1, 0]
      %r = linalg.reduce { arith.maximumf } ins(%y : tensor<?x5xf32>)
                         outs(%bias : tensor<5xf32>) dimensions = [0]
      return %s, %t, %r : tensor<?x5xf32>, tensor<5x?xf32>, tensor<5xf32>
    }""")
    for n, k in ((7, 3), (1, 19), (0, 2)):
        a, b, bias = floats(n, k), floats(k, 5), floats(5)
        y, terms = a @ b + bias, abs(a) @ abs(b) + abs(bias)
        s, t, r = model(a, b, bias)
        assert_allclose(s, np.exp(y) / np.exp(y).sum(1, keepdims=True), rtol=1e-5)
        assert_sums(t, np.tanh(y).T, terms.T)
        assert_sums(r, np.vstack([y, bias]).max(0), terms.max(0, initial=0))
    with pytest.raises(OccError, match="arg0_dim1"):
        model(floats(2, 3), floats(4, 5), floats(5))


def test_a_convolution_whose_output_size_is_given(build):
    model = build("""
    func.func @main(%x: tensor<1x?x6x2xf32>, %w: tensor<3x2x2x4xf32>, %y: tensor<1x?x4x4xf32>)
        -> tensor<1x?x4x4xf32> {
      %r = linalg.conv_2d_nhwc_hwcf
          {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
          ins(%x, %w : tensor<1x?x6x2xf32>, tensor<3x2x2x4xf32>)
          outs(%y : tensor<1x?x4x4xf32>) -> tensor<1x?x4x4xf32>
      return %r : tensor<1x?x4x4xf32>
    }""")
    x, w, y = floats(1, 7, 6, 2), floats(3, 2, 2, 4), floats(1, 3, 4, 4)

    def convolved(x, w):
        return sum(x[:, i : i + 5 : 2, 2 * j : 2 * j + 4] @ w[i, j] for i, j in np.ndindex(3, 2))

    assert_sums(model(x, w, y), y + convolved(x, w), abs(y) + convolved(abs(x), abs(w)))
    with pytest.raises(OccError, match=r"conv_2d_nhwc_hwcf at line 4: .* outside its size, 6"):
        model(x[:, :6], w, y)


def test_each_result_of_a_generic_has_its_own_loops(build):
    model = build("""
    func.func @main(%x: tensor<3x4xf32>) -> (tensor<4x3xf32>, tensor<3x1xf32>, tensor<4xf32>) {
      %e = tensor.empty() : tensor<4x3xf32>
      %ten = arith.constant dense<10.0> : tensor<3x1xf32>
      %nan = arith.constant dense<0x7FC00000> : tensor<4xf32>
      %r:3 = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>,
                           affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (j)>],
          iterator_types = ["reduction", "reduction"]}
          ins(%x : tensor<3x4xf32>)
          outs(%e, %ten, %nan : tensor<4x3xf32>, tensor<3x1xf32>, tensor<4xf32>) {
      ^bb0(%v: f32, %unused: f32, %rest: f32, %top: f32):
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        %a = arith.addf %v, %f : f32
        %b = arith.subf %rest, %f : f32
        %c = arith.maxnumf %top, %v : f32
        linalg.yield %a, %b, %c : f32, f32, f32
      } -> (tensor<4x3xf32>, tensor<3x1xf32>, tensor<4xf32>)
      return %r#0, %r#1, %r#2 : tensor<4x3xf32>, tensor<3x1xf32>, tensor<4xf32>
    }""")
    x, rows = floats(3, 4), np.arange(3, dtype=np.float32)[:, None]
    x[:, 1] = x[0, 2] = np.nan
    for found, wanted in zip(model(x), ((x + rows).T, 10 - 4 * rows, np.fmax.reduce(x))):
        assert_array_equal(found, wanted)


def test_results_that_depend_on_each_other_are_foreign(build):
    model = build(
        """
    func.func @main(%x: tensor<?xf32>) -> tensor<i64> {
      %low = arith.constant dense<0xFF800000> : tensor<f32>
      %none = arith.constant dense<-1> : tensor<i64>
      %r:2 = linalg.generic {
          indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
          iterator_types = ["reduction"]}
          ins(%x : tensor<?xf32>) outs(%low, %none : tensor<f32>, tensor<i64>) {
      ^bb0(%v: f32, %top: f32, %at: i64):
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i64
        %wins = arith.cmpf ogt, %v, %top : f32
        %a = arith.maximumf %v, %top : f32
        %b = arith.select %wins, %n, %at : i64
        linalg.yield %a, %b : f32, i64
      } -> (tensor<f32>, tensor<i64>)
      return %r#1 : tensor<i64>
    }""",
        foreign=1,
    )
    assert model(floats(9)) == floats(9).argmax()
    assert model(floats(0)) == -1


def test_a_gather_checks_its_subscripts_and_keeps_its_assertions(build):
    model = build("""
    func.func @main(%ids: tensor<?xi32>) -> tensor<?xf32> {
      %table = arith.constant dense_resource<table> : tensor<3xf32>
      %c0 = arith.constant 0 : index
      %n = tensor.dim %ids, %c0 : tensor<?xi32>
      %e = tensor.empty(%n) : tensor<?xf32>
      %r = linalg.map ins(%ids : tensor<?xi32>) outs(%e : tensor<?xf32>) (%id: i32, %out: f32) {
        %i = arith.index_cast %id : i32 to index
        %ok = arith.cmpi sge, %i, %c0 : index
        cf.assert %ok, "an id is negative"
        %v = tensor.extract %table[%i] : tensor<3xf32>
        linalg.yield %v : f32
      }
      return %r : tensor<?xf32>
    }
    {-# dialect_resources: { builtin: { table: "0x040000000000803F0000004000004040" } } #-}""")
    assert_array_equal(model(np.int32([2, 0, 1, 2])), [3, 1, 2, 3])
    with pytest.raises(OccError, match="an id is negative"):
        model(np.int32([0, -1]))
    with pytest.raises(OccError, match="outside its size, 3"):
        model(np.int32([0, 3]))


def test_pack_and_unpack(build):
    model = build("""
    func.func @main(%x: tensor<5x4xi32>) -> (tensor<2x2x2x3xi32>, tensor<5x4xi32>) {
      %pad = arith.constant -1 : i32
      %e = tensor.empty() : tensor<2x2x2x3xi32>
      %p = linalg.pack %x padding_value(%pad : i32) outer_dims_perm = [1, 0]
          inner_dims_pos = [1, 0] inner_tiles = [2, 3] into %e
          : tensor<5x4xi32> -> tensor<2x2x2x3xi32>
      %q = arith.addi %p, %p : tensor<2x2x2x3xi32>
      %u = linalg.unpack %q outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 3]
          into %x : tensor<2x2x2x3xi32> -> tensor<5x4xi32>
      return %p, %u : tensor<2x2x2x3xi32>, tensor<5x4xi32>
    }""")
    x = np.arange(20, dtype=np.int32).reshape(5, 4)
    padded = np.pad(x, ((0, 1), (0, 0)), constant_values=-1)
    packed, unpacked = model(x)
    assert_array_equal(packed, padded.reshape(2, 3, 2, 2).transpose(2, 0, 3, 1))
    assert_array_equal(unpacked, 2 * x)


def test_linalg_on_whole_memrefs_is_read_as_on_tensors(build):
    model = build("""
    func.func @gemm(%a: memref<?x3xf32>, %b: memref<3x2xf32>, %c: memref<?x2xf32>) {
      %twice = memref.alloc() : memref<3x2xf32>
      memref.copy %b, %twice : memref<3x2xf32> to memref<3x2xf32>
      linalg.add ins(%twice, %b : memref<3x2xf32>, memref<3x2xf32>) outs(%twice : memref<3x2xf32>)
      linalg.matmul ins(%a, %twice : memref<?x3xf32>, memref<3x2xf32>) outs(%c : memref<?x2xf32>)
      memref.dealloc %twice : memref<3x2xf32>
      return
    }""")
    a, b, c = floats(4, 3), floats(3, 2), floats(4, 2)
    outputs = model.run({"arg0": a, "arg1": b, "arg2": c})
    assert list(outputs) == ["arg2"]
    assert_sums(outputs["arg2"], c + a @ (2 * b), abs(c) + abs(a) @ abs(2 * b))
    assert_array_equal(c, floats(4, 2))


def test_a_memref_that_is_read_elsewhere_than_it_is_written_is_foreign(build):
    model = build(
        """
    func.func @main(%x: memref<2x2xi32>) {
      linalg.transpose ins(%x : memref<2x2xi32>) outs(%x : memref<2x2xi32>) permutation = [1, 0]
      return
    }""",
        foreign=1,
    )
    assert_array_equal(model(np.int32([[1, 2], [3, 4]])), [[1, 3], [3, 4]])


def test_a_maximum_whose_position_is_unused_stays_in_the_graph(build):
    model = build("""
    func.func @main(%x: tensor<5xf32>) -> tensor<f32> {
      %low = arith.constant dense<0xFF800000> : tensor<f32>
      %none = arith.constant dense<0> : tensor<index>
      %r:2 = linalg.generic {iterator_types = ["reduction"], indexing_maps = [
          affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>]}
          ins(%x : tensor<5xf32>) outs(%low, %none : tensor<f32>, tensor<index>) {
      ^bb0(%v: f32, %best: f32, %at: index):
        %i = linalg.index 0 : index
        %larger = arith.maximumf %v, %best : f32
        %wins = arith.cmpf ogt, %v, %best : f32
        %where = arith.select %wins, %i, %at : index
        linalg.yield %larger, %where : f32, index
      } -> (tensor<f32>, tensor<index>)
      return %r#0 : tensor<f32>
    }""")
    assert model(np.float32([-3, -1, -7, -2, -9])) == -1
