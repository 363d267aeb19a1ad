// Each block of activations gets a scale. Its integer products are summed, and then the blocks.
// RUN: occ opt %s --target haswell --quantize int4 --passes fold-constants,quantize-weights,round-activations | filecheck %s
// RUN: occ opt %s --target haswell --quantize int4 --precision f32 --passes fold-constants,quantize-weights,round-activations \
// RUN:   | filecheck %s --check-prefix FORBIDDEN

// CHECK: outs({{.*}} : tensor<8x2xf32>) {{.*}}"block_scale"
// CHECK: %[[COUNTS:[0-9]+]] = linalg.generic {{.*}} outs({{.*}} : tensor<8x2x32xi8>) {{.*}}"block_round"
// CHECK: %[[SUMS:[0-9]+]] = linalg.generic {{.*}} ins(%[[COUNTS]], {{.*}} : tensor<8x2x96xi32>) {{.*}}"block_product"
// CHECK: arith.andi {{.*}}, %c15_i8
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[SUMS]], {{.*}} : tensor<8x96xf32>)

// FORBIDDEN-NOT: block_

func.func @main(%x: tensor<8x64xf32>) -> tensor<8x96xf32> {
  %w = tensor.generate {
  ^bb0(%row: index, %column: index):
    %count = arith.index_cast %row : index to i32
    %value = arith.sitofp %count : i32 to f32
    tensor.yield %value : f32
  } : tensor<64x96xf32>
  %zeros = arith.constant dense<0.0> : tensor<8x96xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x64xf32>, tensor<64x96xf32>) outs(%zeros : tensor<8x96xf32>) -> tensor<8x96xf32>
  return %y : tensor<8x96xf32>
}
