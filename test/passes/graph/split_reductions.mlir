// A long sum with one result becomes partial sums and their total. One with many results stays.
// RUN: occ opt %s --target haswell --passes split-reductions | filecheck %s

// CHECK: %[[PARTS:.*]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0 : {{.*}} outs({{.*}}64x{{.*}})
// CHECK: arith.addf
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[PARTS]]
// CHECK: arith.addf
// CHECK: arith.maximumf
// CHECK-NOT: arith.maximumf

func.func @main(%x: tensor<64x4096xf32>) -> (tensor<f32>, tensor<64xf32>) {
  %y_start = arith.constant dense<0.0> : tensor<f32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<64x4096xf32>) outs(%y_start : tensor<f32>) dimensions = [0, 1]
  %z_start = arith.constant dense<0xFF800000> : tensor<64xf32>
  %z = linalg.reduce { arith.maximumf } ins(%x : tensor<64x4096xf32>) outs(%z_start : tensor<64xf32>) dimensions = [1]
  return %y, %z : tensor<f32>, tensor<64xf32>
}
