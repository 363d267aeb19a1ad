// Both operands are rounded, and the weight is then stored as float16.
// RUN: occ opt %s --target haswell --precision f16 --passes round-operands,inline-decoders,fold-constants | filecheck %s

// CHECK: %[[ROUNDED:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: arith.truncf {{.*}} : f32 to f16
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[ROUNDED]], {{.*}} tensor<64x96xi16>)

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
