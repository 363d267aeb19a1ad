// The weight becomes codes, with a bfloat16 scale for each 32 along the sum.
// RUN: occ opt %s --target haswell --quantize int4 --passes fold-constants,quantize-weights | filecheck %s
// RUN: occ opt %s --target haswell --quantize f16 --passes fold-constants,quantize-weights | filecheck %s --check-prefix HALF

// CHECK: linalg.generic {{.*}}"reduction"{{.*}} tensor<96x64xi8>, tensor<96x2xi16>)
// CHECK: arith.sitofp
// CHECK: arith.extf {{.*}} : bf16 to f32

// HALF: linalg.generic {{.*}}"reduction"{{.*}} tensor<64x96xi16>)
// HALF: arith.extf {{.*}} : f16 to f32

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
