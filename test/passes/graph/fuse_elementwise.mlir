// A diamond becomes one map. A map whose result is broadcast stays apart, or it would be repeated.
// RUN: occ opt %s --target haswell --passes fuse-elementwise | filecheck %s

// CHECK: %[[BOTTOM:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<8xf32>)
// CHECK: %[[TOP:.*]] = math.exp
// CHECK-NEXT: math.absf %[[TOP]]
// CHECK-NEXT: math.sqrt %[[TOP]]
// CHECK-NEXT: arith.addf
// CHECK: linalg.generic {{.*}} ins(%arg1, %[[BOTTOM]] :
// CHECK: arith.mulf
// CHECK-NOT: linalg.generic

func.func @main(%x: tensor<8xf32>, %m: tensor<64x8xf32>) -> tensor<64x8xf32> {
  %top = math.exp %x : tensor<8xf32>
  %left = math.absf %top : tensor<8xf32>
  %right = math.sqrt %top : tensor<8xf32>
  %bottom = arith.addf %left, %right : tensor<8xf32>
  %rows_empty = tensor.empty() : tensor<64x8xf32>
  %rows = linalg.broadcast ins(%bottom : tensor<8xf32>) outs(%rows_empty : tensor<64x8xf32>) dimensions = [0]
  %y = arith.mulf %m, %rows : tensor<64x8xf32>
  return %y : tensor<64x8xf32>
}
