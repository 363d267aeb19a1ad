// A convolution reads a channels-last copy of an input whose layout is fixed.
// RUN: occ opt %s --target haswell --passes choose-layouts,transpose-operands | filecheck %s

// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<1x32x9x9xf32>) outs({{.*}}tensor<1x9x9x32xf32>)
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[COPY]],

func.func @main(%x: tensor<1x32x9x9xf32>, %w: tensor<16x32x3x3xf32>) -> tensor<1x16x7x7xf32> {
  %y_start = arith.constant dense<0.0> : tensor<1x16x7x7xf32>
  %y = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<1x32x9x9xf32>, tensor<16x32x3x3xf32>)
    outs(%y_start : tensor<1x16x7x7xf32>) -> tensor<1x16x7x7xf32>
  return %y : tensor<1x16x7x7xf32>
}
