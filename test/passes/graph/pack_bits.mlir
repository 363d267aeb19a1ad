// Codes of four bits share a byte with their neighbours along the sum.
// RUN: occ opt %s --target haswell --quantize int4 \
// RUN:   --passes fold-constants,quantize-weights,pack-operands,fold-constants,pack-bits,fold-constants | filecheck %s

// CHECK: linalg.generic {{.*}}"reduction"{{.*}} tensor<6x2x16x16x1xi8>
// CHECK: arith.shrui
// CHECK-NEXT: arith.andi {{.*}}, %c15_i8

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
