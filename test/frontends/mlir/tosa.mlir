// TOSA goes through upstream's passes to linalg, and its convolution becomes one kernel.
// RUN: occ opt %s --stage linalg | filecheck %s

// CHECK: func.func @main
// CHECK: func.func private @convolution_0
// CHECK: arith.mulf
// CHECK: math.tanh
// CHECK-NOT: func.func
func.func @main(%x: tensor<1x8x8x4xf32>, %w: tensor<16x3x3x4xf32>, %b: tensor<16xf32>)
    -> tensor<1x8x8x16xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %c = "tosa.conv2d"(%x, %w, %b, %zero, %zero) {acc_type = f32, dilation = array<i64: 1, 1>,
      pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (tensor<1x8x8x4xf32>, tensor<16x3x3x4xf32>, tensor<16xf32>, tensor<1xf32>, tensor<1xf32>)
      -> tensor<1x8x8x16xf32>
  %y = tosa.tanh %c : (tensor<1x8x8x16xf32>) -> tensor<1x8x8x16xf32>
  return %y : tensor<1x8x8x16xf32>
}
