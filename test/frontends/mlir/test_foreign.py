"""Loops, buffers and vectors, which upstream passes lower."""

import resource
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.sums import assert_sums

from occ.errors import OccError


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def test_an_scf_loop_on_tensors_leaves_its_input_alone(build):
    model = build(
        """
    func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, f32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %n = tensor.dim %x, %c0 : tensor<?xf32>
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x, %sum = %zero)
          -> (tensor<?xf32>, f32) {
        %v = tensor.extract %t[%i] : tensor<?xf32>
        %next = arith.addf %sum, %v : f32
        %u = tensor.insert %next into %t[%i] : tensor<?xf32>
        scf.yield %u, %next : tensor<?xf32>, f32
      }
      %y = arith.subf %r#0, %x : tensor<?xf32>
      return %y, %r#1 : tensor<?xf32>, f32
    }""",
        foreign=1,
    )
    for n in (5, 0, 40):
        x = floats(n)
        y, total = model(x)
        assert_sums(y, np.cumsum(x) - x, np.cumsum(abs(x)))
        assert_sums(total, x.sum(), abs(x).sum())
        assert_array_equal(x, floats(n))


def test_a_while_loop_that_grows_a_tensor_and_a_forall(build):
    model = build(
        """
    func.func @main(%x: tensor<?xi32>) -> (tensor<?xi32>, tensor<2x3xi32>) {
      %c0 = arith.constant 0 : index
      %c6 = arith.constant 6 : index
      %r = scf.while (%t = %x) : (tensor<?xi32>) -> tensor<?xi32> {
        %n = tensor.dim %t, %c0 : tensor<?xi32>
        %short = arith.cmpi ult, %n, %c6 : index
        scf.condition(%short) %t : tensor<?xi32>
      } do {
      ^bb0(%t: tensor<?xi32>):
        %u = arith.addi %t, %t : tensor<?xi32>
        %c = tensor.concat dim(0) %t, %u : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
        scf.yield %c : tensor<?xi32>
      }
      %e = tensor.empty() : tensor<2x3xi32>
      %s = scf.forall (%i) in (3) shared_outs(%o = %e) -> tensor<2x3xi32> {
        %part = tensor.extract_slice %r[%i] [2] [3] : tensor<?xi32> to tensor<2xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %part into %o[0, %i] [2, 1] [1, 1]
              : tensor<2xi32> into tensor<2x3xi32>
        }
      }
      return %r, %s : tensor<?xi32>, tensor<2x3xi32>
    }""",
        foreign=2,
    )
    grown, table = model(np.int32([1, 3]))
    assert_array_equal(grown, [1, 3, 2, 6, 2, 6, 4, 12])
    assert_array_equal(table, [[1, 3, 2], [6, 2, 6]])


def test_affine_loops_on_memrefs(build):
    model = build(
        """
    memref.global "private" constant @w : memref<3xf32> = dense<[1.0, -2.0, 0.5]>
    func.func @main(%x: memref<?x3xf32>, %y: memref<?xf32>) {
      %c0 = arith.constant 0 : index
      %n = memref.dim %x, %c0 : memref<?x3xf32>
      %w = memref.get_global @w : memref<3xf32>
      affine.parallel (%i) = (0) to (symbol(%n)) {
        affine.for %k = 0 to 3 {
          %a = affine.load %x[%i, %k] : memref<?x3xf32>
          %b = affine.load %w[2 - %k] : memref<3xf32>
          %c = affine.load %y[%i] : memref<?xf32>
          %d = math.fma %a, %b, %c : f32
          affine.store %d, %y[%i] : memref<?xf32>
        }
      }
      return
    }""",
        foreign=1,
    )
    x, y = floats(4, 3), floats(4)
    with pytest.raises(OccError, match="out-of-bounds access"):
        model(x, y[:3])
    assert_sums(model(x, y), y + x @ [0.5, -2, 1], abs(y) + abs(x) @ [0.5, 2, 1])
    assert_array_equal(y, floats(4))


def test_strided_copies_and_a_returned_memref(build):
    model = build(
        """
    func.func @main(%x: memref<4x6xi1>) -> memref<2x3xi1> {
      %view = memref.subview %x[1, 0] [2, 3] [2, 2]
          : memref<4x6xi1> to memref<2x3xi1, strided<[12, 2], offset: 6>>
      %stack = memref.alloca() : memref<2x3xi1>
      %heap = memref.alloc() : memref<2x3xi1>
      memref.copy %view, %stack : memref<2x3xi1, strided<[12, 2], offset: 6>> to memref<2x3xi1>
      memref.copy %stack, %heap : memref<2x3xi1> to memref<2x3xi1>
      return %heap : memref<2x3xi1>
    }""",
        foreign=1,
    )
    x = floats(4, 6) > 0
    assert_array_equal(model(x), x[1::2, ::2])


def test_vectors(build):
    model = build(
        """
    func.func @main(%a: tensor<3x4xf32>, %b: memref<?x4xf32>, %row: index)
        -> (tensor<3x4xf32>, tensor<3xf32>) {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %zeros = arith.constant dense<0.0> : vector<3xf32>
      %x = vector.transfer_read %a[%c0, %c0], %zero : tensor<3x4xf32>, vector<3x4xf32>
      %w = vector.transfer_read %b[%c0, %c0], %zero : memref<?x4xf32>, vector<4x4xf32>
      %v = vector.load %b[%row, %c0] : memref<?x4xf32>, vector<4xf32>
      %bias = vector.broadcast %v : vector<4xf32> to vector<3x4xf32>
      %y = vector.contract {
          indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                           affine_map<(i, j, k) -> (i, j)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          %x, %w, %bias : vector<3x4xf32>, vector<4x4xf32> into vector<3x4xf32>
      %t = math.tanh %y : vector<3x4xf32>
      %s = vector.multi_reduction <add>, %t, %zeros [1] : vector<3x4xf32> to vector<3xf32>
      %r = vector.transfer_write %t, %a[%c0, %c0] : vector<3x4xf32>, tensor<3x4xf32>
      %e = tensor.empty() : tensor<3xf32>
      %q = vector.transfer_write %s, %e[%c0] : vector<3xf32>, tensor<3xf32>
      return %r, %q : tensor<3x4xf32>, tensor<3xf32>
    }""",
        foreign=1,
    )
    a, b = floats(3, 4), floats(2, 4)
    wanted = np.tanh(a[:, :2] @ b + b[1])
    found, sums = model(a, b, np.int64(1))
    assert_sums(found, wanted, terms := abs(a[:, :2]) @ abs(b) + abs(b[1]))
    assert_sums(sums, wanted.sum(1), terms.sum(1))
    with pytest.raises(OccError, match="out-of-bounds access"):
        model(a, b, np.int64(2))


def test_recursion_branches_and_division(build):
    model = build(
        """
    func.func private @gcd(%a: i32, %b: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %r = arith.remsi %a, %b : i32
      %done = arith.cmpi eq, %r, %zero : i32
      cf.cond_br %done, ^last, ^more
    ^last:
      return %b : i32
    ^more:
      %g = call @gcd(%b, %r) : (i32, i32) -> i32
      return %g : i32
    }
    func.func @main(%a: i32, %b: i32) -> i32 {
      %g = call @gcd(%a, %b) : (i32, i32) -> i32
      return %g : i32
    }""",
        foreign=1,
    )
    with pytest.raises(OccError, match="division by zero"):
        model(np.int32(1), np.int32(0))
    with pytest.raises(OccError, match="overflows"):
        model(np.int32(-(2**31)), np.int32(-1))
    assert model(np.int32(84), np.int32(30)) == 6


def test_other_element_types(build):
    model = build(
        """
    func.func @main(%z: tensor<?xcomplex<f32>>, %h: tensor<2xf16>, %u: tensor<2xui8>)
        -> (tensor<?xcomplex<f32>>, tensor<2xf16>, tensor<4xui8>) {
      %unit = arith.constant dense<(0.0, 1.0)> : tensor<complex<f32>>
      %i = linalg.broadcast ins(%unit : tensor<complex<f32>>) outs(%z : tensor<?xcomplex<f32>>)
          dimensions = [0]
      %turned = linalg.mul ins(%z, %i : tensor<?xcomplex<f32>>, tensor<?xcomplex<f32>>)
                           outs(%z : tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>>
      %k = arith.constant dense<[0.5, 3.0]> : tensor<2xf16>
      %sum = arith.addf %h, %k : tensor<2xf16>
      %twice = tensor.concat dim(0) %u, %u : (tensor<2xui8>, tensor<2xui8>) -> tensor<4xui8>
      return %turned, %sum, %twice : tensor<?xcomplex<f32>>, tensor<2xf16>, tensor<4xui8>
    }""",
        foreign=3,
    )
    z = np.complex64([1 + 2j, -3j])
    turned, total, twice = model(z, np.float16([1, 2]), np.uint8([200, 1]))
    assert_array_equal(turned, z * 1j, strict=True)
    assert_array_equal(total, np.float16([1.5, 5]), strict=True)
    assert_array_equal(twice, np.uint8([200, 1, 200, 1]), strict=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_reused_in_a_loop_and_after_a_failed_run(build):
    model = build(
        """
    func.func @main(%ok: i1) -> f32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %one = arith.constant 1.0 : f32
      %r = scf.for %i = %c0 to %c64 step %c1 iter_args(%sum = %one) -> f32 {
        %big = memref.alloca() : memref<4000000xf32>
        linalg.fill ins(%sum : f32) outs(%big : memref<4000000xf32>)
        cf.assert %ok, "it is not ok"
        %v = memref.load %big[%i] : memref<4000000xf32>
        %next = arith.addf %v, %one : f32
        scf.yield %next : f32
      }
      return %r : f32
    }""",
        foreign=1,
    )

    def resident_megabytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * resource.getpagesize() >> 20

    before = resident_megabytes()
    for _ in range(32):
        with pytest.raises(OccError, match="it is not ok"):
            model(np.bool_(False))
    assert model(np.bool_(True)) == 65
    assert resident_megabytes() - before < 100


def test_a_loop_that_only_asserts_is_kept(build):
    model = build(
        """
    func.func @main(%ok: i1, %x: f32) -> f32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      scf.for %i = %c0 to %c4 step %c1 {
        cf.assert %ok, "it is not ok"
      }
      return %x : f32
    }""",
        foreign=1,
    )
    assert model(np.bool_(True), np.float32(2)) == 2
    with pytest.raises(OccError, match="it is not ok"):
        model(np.bool_(False), np.float32(2))
