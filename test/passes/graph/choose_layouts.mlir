// Between two convolutions the channels go last. The model's input and output keep their order.
// RUN: occ opt %s --target haswell --passes fold-constants,choose-layouts | filecheck %s

// CHECK: linalg.generic {{.*}}"reduction"{{.*}} : tensor<1x16x5x7xf32>, {{.*}} outs({{.*}} : tensor<1x5x7x16xf32>)
// CHECK: arith.maximumf
// CHECK: } -> tensor<1x5x7x16xf32>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} : tensor<1x5x7x16xf32>, {{.*}} outs({{.*}} : tensor<1x5x7x16xf32>)
// CHECK: return {{.*}} : tensor<1x16x5x7xf32>

func.func @main(%x: tensor<1x16x5x7xf32>) -> tensor<1x16x5x7xf32> {
  %one = arith.constant 1.0 : f32
  %w = tensor.generate {
  ^bb0(%filter: index, %channel: index, %row: index, %column: index):
    %count = arith.index_cast %filter : index to i32
    %value = arith.sitofp %count : i32 to f32
    %next = arith.addf %value, %one : f32
    tensor.yield %next : f32
  } : tensor<16x16x1x1xf32>
  %first_start = arith.constant dense<0.0> : tensor<1x16x5x7xf32>
  %first = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<1x16x5x7xf32>, tensor<16x16x1x1xf32>)
    outs(%first_start : tensor<1x16x5x7xf32>) -> tensor<1x16x5x7xf32>
  %active = arith.maximumf %first, %first_start : tensor<1x16x5x7xf32>
  %y_start = arith.constant dense<0.0> : tensor<1x16x5x7xf32>
  %y = linalg.conv_2d_nchw_fchw ins(%active, %w : tensor<1x16x5x7xf32>, tensor<16x16x1x1xf32>)
    outs(%y_start : tensor<1x16x5x7xf32>) -> tensor<1x16x5x7xf32>
  return %y : tensor<1x16x5x7xf32>
}
