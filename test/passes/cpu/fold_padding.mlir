// A pool over channels-last data reads the padding in place: no padded copy is made.
// RUN: occ opt %s --target haswell --passes choose-layouts,fold-padding \
// RUN:   > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: 7x9

// CHECK: linalg.generic {{.*}}"reduction", "reduction"
// CHECK-NOT: linalg.generic
// CHECK: %[[TAP:.*]] = scf.if
// CHECK-NEXT: tensor.extract {{.*}} : tensor<1x5x7x16xf32>
// CHECK: arith.maximumf %out, %[[TAP]]

func.func @main(%x: tensor<1x5x7x16xf32>) -> tensor<1x5x7x16xf32> {
  %lowest = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %row: index, %column: index, %channel: index):
    tensor.yield %lowest : f32
  } : tensor<1x5x7x16xf32> to tensor<1x7x9x16xf32>
  %window = tensor.empty() : tensor<3x3xf32>
  %start = arith.constant dense<0xFF800000> : tensor<1x5x7x16xf32>
  %y = linalg.pooling_nhwc_max ins(%padded, %window : tensor<1x7x9x16xf32>, tensor<3x3xf32>)
    outs(%start : tensor<1x5x7x16xf32>) -> tensor<1x5x7x16xf32>
  return %y : tensor<1x5x7x16xf32>
}
