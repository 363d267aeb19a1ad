// Products of the same shapes share a function, and one of other shapes gets its own.
// RUN: occ opt %s --target haswell --passes merge-kernels | filecheck %s

// CHECK: func.func @main
// CHECK-NEXT: %[[FIRST:.*]] = call @matmul_0(%arg0, %arg1)
// CHECK-NEXT: %[[SECOND:.*]] = call @matmul_0(%[[FIRST]], %arg2)
// CHECK-NEXT: call @matmul_1(%[[SECOND]], %arg3)
// CHECK: func.func private @matmul_0
// CHECK: func.func private @matmul_1
// CHECK-NOT: func.func

func.func @main(%x: tensor<6x8xf32>, %a: tensor<8x8xf32>, %b: tensor<8x8xf32>, %c: tensor<8x5xf32>) -> tensor<6x5xf32> {
  %first_start = arith.constant dense<0.0> : tensor<6x8xf32>
  %first = linalg.matmul ins(%x, %a : tensor<6x8xf32>, tensor<8x8xf32>) outs(%first_start : tensor<6x8xf32>) -> tensor<6x8xf32>
  %second_start = arith.constant dense<0.0> : tensor<6x8xf32>
  %second = linalg.matmul ins(%first, %b : tensor<6x8xf32>, tensor<8x8xf32>) outs(%second_start : tensor<6x8xf32>) -> tensor<6x8xf32>
  %y_start = arith.constant dense<0.0> : tensor<6x5xf32>
  %y = linalg.matmul ins(%second, %c : tensor<6x8xf32>, tensor<8x5xf32>) outs(%y_start : tensor<6x5xf32>) -> tensor<6x5xf32>
  return %y : tensor<6x5xf32>
}
