// A right operand that many rows read goes into panels as wide as the tile, the last one padded.
// For a single row the copy would not pay.
// RUN: occ opt %s --target haswell --passes pack-operands | filecheck %s

// CHECK: #[[PACKED:.*]] = affine_map<(d0, d1, d2) -> (d1 floordiv 16, d2, d1 mod 16
// CHECK: %[[PANELS:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<12x20x16x{{(1x)?}}f32>)
// CHECK: scf.if
// CHECK-NEXT: tensor.extract %arg2
// CHECK: linalg.generic {{.*}} #[[PACKED]], {{.*}} ins(%arg0, %[[PANELS]] :
// CHECK: linalg.generic {{.*}} ins(%arg1, %arg2 :

func.func @main(%many: tensor<96x20xf32>, %one: tensor<1x20xf32>, %b: tensor<20x190xf32>) -> (tensor<96x190xf32>, tensor<1x190xf32>) {
  %y_start = arith.constant dense<0.0> : tensor<96x190xf32>
  %y = linalg.matmul ins(%many, %b : tensor<96x20xf32>, tensor<20x190xf32>) outs(%y_start : tensor<96x190xf32>) -> tensor<96x190xf32>
  %z_start = arith.constant dense<0.0> : tensor<1x190xf32>
  %z = linalg.matmul ins(%one, %b : tensor<1x20xf32>, tensor<20x190xf32>) outs(%z_start : tensor<1x190xf32>) -> tensor<1x190xf32>
  return %y, %z : tensor<96x190xf32>, tensor<1x190xf32>
}
