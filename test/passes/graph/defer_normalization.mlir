// The division by a softmax's sum moves from the 9x50 weights to the 9x8 product, and the
// exponential becomes a polynomial. The values are scaled by 1/64, so that 50 cannot overflow.
// RUN: occ opt %s --target haswell --passes defer-normalization | filecheck %s

// CHECK: arith.constant 1.562500e-02
// CHECK-NOT: {{math.exp|arith.divf}}
// CHECK: math.fma
// CHECK-NOT: {{math.exp|arith.divf}}
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%[[POWERS:[0-9]+]] : tensor<9x50xf32>)
// CHECK: %[[SCALED:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: %[[PRODUCT:.*]] = linalg.generic {{.*}} ins(%[[POWERS]], %[[SCALED]] :
// CHECK: linalg.generic {{.*}} ins(%[[PRODUCT]], %[[SUMS]] : tensor<9x8xf32>
// CHECK: arith.divf
// CHECK-NOT: arith.divf

func.func @main(%scores: tensor<9x50xf32>, %values: tensor<50x8xf32>) -> tensor<9x8xf32> {
  %weights_empty = tensor.empty() : tensor<9x50xf32>
  %weights = linalg.softmax dimension(1) ins(%scores : tensor<9x50xf32>) outs(%weights_empty : tensor<9x50xf32>) -> tensor<9x50xf32>
  %y_start = arith.constant dense<0.0> : tensor<9x8xf32>
  %y = linalg.matmul ins(%weights, %values : tensor<9x50xf32>, tensor<50x8xf32>) outs(%y_start : tensor<9x8xf32>) -> tensor<9x8xf32>
  return %y : tensor<9x8xf32>
}
