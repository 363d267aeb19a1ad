// A 3x3 convolution becomes a batch of products, one for each point of a patch. A strided one stays.
// A test of the input chooses between those and the direct convolution.
// RUN: occ opt %s --target haswell --passes fold-constants,choose-layouts,winograd | filecheck %s

// CHECK: %[[FILTERS:.*]] = ml_program.global_load_const {{.*}} : tensor<6x6x64x64xf32>
// CHECK: math.absf
// CHECK: scf.if {{.*}} -> (tensor<1x48x48x64xf32>)
// CHECK: %[[PATCHES:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<6x6x12x12x64xf32>)
// CHECK: %[[PRODUCTS:.*]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%[[PATCHES]], %[[FILTERS]] :
// CHECK: linalg.generic {{.*}} ins(%[[PRODUCTS]], {{.*}} outs({{.*}} : tensor<1x48x48x64xf32>)
// CHECK: } else {
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} tensor<64x64x3x3xf32>) outs({{.*}} : tensor<1x48x48x64xf32>)

// CHECK: linalg.generic {{.*}}"reduction"{{.*}} tensor<64x64x3x3xf32>) outs({{.*}} : tensor<1x24x24x64xf32>)

func.func @main(%x: tensor<1x50x50x64xf32>) -> (tensor<1x64x48x48xf32>, tensor<1x64x24x24xf32>) {
  %one = arith.constant 1.0 : f32
  %w = tensor.generate {
  ^bb0(%filter: index, %channel: index, %row: index, %column: index):
    %count = arith.index_cast %filter : index to i32
    %value = arith.sitofp %count : i32 to f32
    %next = arith.addf %value, %one : f32
    tensor.yield %next : f32
  } : tensor<64x64x3x3xf32>
  %image_empty = tensor.empty() : tensor<1x64x50x50xf32>
  %image = linalg.transpose ins(%x : tensor<1x50x50x64xf32>) outs(%image_empty : tensor<1x64x50x50xf32>) permutation = [0, 3, 1, 2]
  %y_start = arith.constant dense<0.0> : tensor<1x64x48x48xf32>
  %y = linalg.conv_2d_nchw_fchw ins(%image, %w : tensor<1x64x50x50xf32>, tensor<64x64x3x3xf32>)
    outs(%y_start : tensor<1x64x48x48xf32>) -> tensor<1x64x48x48xf32>
  %z_start = arith.constant dense<0.0> : tensor<1x64x24x24xf32>
  %z = linalg.conv_2d_nchw_fchw {strides = dense<2> : tensor<2xi64>}
    ins(%image, %w : tensor<1x64x50x50xf32>, tensor<64x64x3x3xf32>)
    outs(%z_start : tensor<1x64x24x24xf32>) -> tensor<1x64x24x24xf32>
  return %y, %z : tensor<1x64x48x48xf32>, tensor<1x64x24x24xf32>
}
