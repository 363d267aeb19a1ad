// A transpose and a slice become subscripts of the node that reads them.
// RUN: occ opt %s --target haswell --passes fold-views | filecheck %s

// CHECK: #[[VIEW:.*]] = affine_map<(d0, d1) -> (d1, d0 + 2)>
// CHECK: linalg.generic {indexing_maps = [#[[VIEW]], {{.*}} ins(%arg0 : tensor<6x10xf32>)
// CHECK: arith.negf
// CHECK-NOT: linalg.generic

func.func @main(%x: tensor<6x10xf32>) -> tensor<5x6xf32> {
  %transposed_empty = tensor.empty() : tensor<10x6xf32>
  %transposed = linalg.transpose ins(%x : tensor<6x10xf32>) outs(%transposed_empty : tensor<10x6xf32>) permutation = [1, 0]
  %sliced = tensor.extract_slice %transposed[2, 0] [5, 6] [1, 1] : tensor<10x6xf32> to tensor<5x6xf32>
  %y = arith.negf %sliced : tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}
