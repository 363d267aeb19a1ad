// A window that slides along memory pools its three rows first, and then three columns.
// RUN: occ opt %s --target haswell --passes separate-windows | filecheck %s

// CHECK: %[[ROWS:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x2x4x41xf32>)
// CHECK-COUNT-2: arith.maximumf
// CHECK: linalg.generic {{.*}}"parallel", "reduction"]} ins(%[[ROWS]]

func.func @main(%x: tensor<1x2x9x41xf32>) -> tensor<1x2x4x20xf32> {
  %window = tensor.empty() : tensor<3x3xf32>
  %start = arith.constant dense<0xFF800000> : tensor<1x2x4x20xf32>
  %y = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>}
    ins(%x, %window : tensor<1x2x9x41xf32>, tensor<3x3xf32>)
    outs(%start : tensor<1x2x4x20xf32>) -> tensor<1x2x4x20xf32>
  return %y : tensor<1x2x4x20xf32>
}
