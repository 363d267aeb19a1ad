// The Exp moves above the transpose, to have the product's shape.
// RUN: occ opt %s --target haswell --passes fold-views,align-tails | filecheck %s

// CHECK: %[[PRODUCT:.*]] = linalg.generic {{.*}}"reduction"
// CHECK: %[[TAIL:.*]] = linalg.generic {{.*}} ins(%[[PRODUCT]] : {{.*}} outs({{.*}} : tensor<6x10xf32>)
// CHECK: math.exp
// CHECK: linalg.generic {{.*}} ins(%[[TAIL]] : {{.*}} outs({{.*}} : tensor<10x6xf32>)

func.func @main(%a: tensor<6x8xf32>, %b: tensor<8x10xf32>) -> tensor<10x6xf32> {
  %product_start = arith.constant dense<0.0> : tensor<6x10xf32>
  %product = linalg.matmul ins(%a, %b : tensor<6x8xf32>, tensor<8x10xf32>) outs(%product_start : tensor<6x10xf32>) -> tensor<6x10xf32>
  %transposed_empty = tensor.empty() : tensor<10x6xf32>
  %transposed = linalg.transpose ins(%product : tensor<6x10xf32>) outs(%transposed_empty : tensor<10x6xf32>) permutation = [1, 0]
  %y = math.exp %transposed : tensor<10x6xf32>
  return %y : tensor<10x6xf32>
}
