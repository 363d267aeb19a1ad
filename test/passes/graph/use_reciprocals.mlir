// A division by 8 becomes a product. The reciprocal of 2.5 is inexact, so that division stays.
// RUN: occ opt %s --target haswell --passes fold-views,fold-constants,use-reciprocals | filecheck %s

// CHECK: arith.constant 1.250000e-01
// CHECK-NOT: = arith.divf
// CHECK: arith.mulf
// CHECK: = arith.divf

func.func @main(%x: tensor<6x8xf32>) -> (tensor<6x8xf32>, tensor<6x8xf32>) {
  %exact = arith.constant dense<8.0> : tensor<6x8xf32>
  %inexact = arith.constant dense<2.5> : tensor<6x8xf32>
  %y = arith.divf %x, %exact : tensor<6x8xf32>
  %z = arith.divf %x, %inexact : tensor<6x8xf32>
  return %y, %z : tensor<6x8xf32>, tensor<6x8xf32>
}
