import numpy as np
import pytest
from numpy.testing import assert_array_equal

from occ.errors import OccError


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def test_slices(build):
    model = build("""
    func.func @main(%x: tensor<?x6xi32>, %row: index, %n: index)
        -> (tensor<?xi32>, tensor<?x6xi32>) {
      %a = tensor.extract_slice %x[%row, 1] [1, %n] [1, 2] : tensor<?x6xi32> to tensor<?xi32>
      %b = tensor.insert_slice %a into %x[0, 5] [%n, 1] [2, 1] : tensor<?xi32> into tensor<?x6xi32>
      return %a, %b : tensor<?xi32>, tensor<?x6xi32>
    }""")
    x = counting(5, 6)
    for row, n in ((2, 3), (4, 1), (0, 0)):
        part, whole = x[row, 1::2][:n], x.copy()
        whole[: 2 * n : 2, 5] = part
        found = model(x, np.int64(row), np.int64(n))
        assert_array_equal(found[0], part)
        assert_array_equal(found[1], whole)
    for row, n, message in ((5, 1, "does not fit"), (0, 4, "does not fit"), (0, -1, "valid size")):
        with pytest.raises(OccError, match=message):
            model(x, np.int64(row), np.int64(n))


def test_reshapes_padding_and_concatenation(build):
    model = build("""
    func.func @main(%x: tensor<?x3x2xi32>, %y: tensor<?x2xi32>)
        -> (tensor<?x?xi32>, tensor<?x2x2xi32>, tensor<2x?xi32>) {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x3x2xi32> into tensor<?x2xi32>
      %all = tensor.concat dim(0) %flat, %y, %y
          : (tensor<?x2xi32>, tensor<?x2xi32>, tensor<?x2xi32>) -> tensor<?x2xi32>
      %padded = tensor.pad %all low[1, 0] high[0, 2] {
      ^bb0(%i: index, %j: index):
        %v = arith.index_cast %j : index to i32
        tensor.yield %v : i32
      } : tensor<?x2xi32> to tensor<?x4xi32>
      %any = tensor.cast %padded : tensor<?x4xi32> to tensor<?x?xi32>
      %n = tensor.dim %all, %c0 : tensor<?x2xi32>
      %half = arith.divui %n, %c2 : index
      %pairs = tensor.expand_shape %all [[0, 1], [2]] output_shape [%half, 2, 2]
          : tensor<?x2xi32> into tensor<?x2x2xi32>
      %shape = tensor.from_elements %c2, %n : tensor<2xindex>
      %wide = tensor.reshape %all(%shape) : (tensor<?x2xi32>, tensor<2xindex>) -> tensor<2x?xi32>
      return %any, %pairs, %wide : tensor<?x?xi32>, tensor<?x2x2xi32>, tensor<2x?xi32>
    }""")
    x, y = counting(2, 3, 2), -counting(3, 2)
    joined = np.vstack([x.reshape(-1, 2), y, y])
    padded = np.tile(counting(4), (13, 1))
    padded[1:, :2] = joined
    for found, wanted in zip(model(x, y), (padded, joined.reshape(6, 2, 2), joined.reshape(2, 12))):
        assert_array_equal(found, wanted)
    with pytest.raises(OccError, match="a size of 9 cannot be split into 8"):
        model(x[:1], y)


def test_tensors_made_of_scalars(build):
    model = build("""
    func.func @main(%v: i32, %n: index) -> (tensor<?xi32>, tensor<?x2xindex>, tensor<3xi32>, i32) {
      %c1 = arith.constant 1 : index
      %seven = arith.constant 7 : i32
      %same = tensor.splat %v[%n] : tensor<?xi32>
      %changed = tensor.insert %seven into %same[%c1] : tensor<?xi32>
      %grid = tensor.generate %n {
      ^bb0(%i: index, %j: index):
        %a = affine.apply affine_map<(i, j)[n] -> ((i * 5 + j - n) mod 3 + i ceildiv 2)>(%i, %j)[%n]
        %b = affine.min affine_map<(a, i) -> (a, i + 1, 3)>(%a, %i)
        tensor.yield %b : index
      } : tensor<?x2xindex>
      %square = arith.muli %v, %v : i32
      %listed = tensor.from_elements %v, %seven, %square : tensor<3xi32>
      return %changed, %grid, %listed, %square
          : tensor<?xi32>, tensor<?x2xindex>, tensor<3xi32>, i32
    }""")
    i, j = np.indices((5, 2))
    grid = np.minimum(np.minimum((5 * i + j - 5) % 3 + (i + 1) // 2, i + 1), 3)
    wanted = ([4, 7, 4, 4, 4], grid, [4, 7, 16], 16)
    for found, expected in zip(model(np.int32(4), np.int64(5)), wanted):
        assert_array_equal(found, expected)
    with pytest.raises(OccError, match="outside its size, 1"):
        model(np.int32(4), np.int64(1))


def test_sizes_that_are_not_the_inputs_own_are_checked_as_the_model_runs(build):
    model = build("""
    func.func @main(%x: tensor<?x2xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
      %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x2xi32> into tensor<?xi32>
      %sum = arith.addi %flat, %y : tensor<?xi32>
      return %sum : tensor<?xi32>
    }""")
    assert_array_equal(model(counting(3, 2), counting(6)), 2 * counting(6))
    with pytest.raises(OccError, match="sizes 6 and 5 should be equal"):
        model(counting(3, 2), counting(5))


def test_a_branch_on_tensors_may_change_a_size(build):
    model = build("""
    func.func @main(%flag: i1, %x: tensor<?xi32>) -> tensor<?xi32> {
      %r = scf.if %flag -> tensor<?xi32> {
        %k = arith.constant dense<[5, 6]> : tensor<2xi32>
        %c = tensor.concat dim(0) %x, %k : (tensor<?xi32>, tensor<2xi32>) -> tensor<?xi32>
        scf.yield %c : tensor<?xi32>
      } else {
        cf.assert %flag, "the {} flag is off"
        scf.yield %x : tensor<?xi32>
      }
      return %r : tensor<?xi32>
    }""")
    assert_array_equal(model(np.bool_(True), counting(2)), [0, 1, 5, 6])
    with pytest.raises(OccError, match="flag is off"):
        model(np.bool_(False), counting(2))
