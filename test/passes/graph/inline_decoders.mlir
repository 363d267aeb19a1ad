// A large float16 weight is widened inside the product, so folding constants leaves it narrow.
// RUN: occ opt %s --target haswell --passes fold-constants,inline-decoders,fold-constants | filecheck %s --check-prefix LATE
// RUN: occ opt %s --target haswell --passes inline-decoders,fold-constants | filecheck %s

// CHECK: %[[CODES:.*]] = ml_program.global_load_const {{.*}} : tensor<64x64xi16>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0, %[[CODES]] :
// CHECK: arith.extf {{.*}} : f16 to f32
// CHECK-NEXT: arith.mulf

// LATE: ml_program.global_load_const {{.*}} : tensor<64x64xf32>

func.func @main(%x: tensor<3x64xf32>) -> tensor<3x64xf32> {
  %codes = tensor.generate {
  ^bb0(%row: index, %column: index):
    %code = arith.index_cast %column : index to i16
    tensor.yield %code : i16
  } : tensor<64x64xi16>
  %empty = tensor.empty() : tensor<64x64xf32>
  %w = linalg.map ins(%codes : tensor<64x64xi16>) outs(%empty : tensor<64x64xf32>) (%code: i16, %unused: f32) {
    %half = arith.bitcast %code : i16 to f16
    %wide = arith.extf %half : f16 to f32
    linalg.yield %wide : f32
  }
  %zeros = arith.constant dense<0.0> : tensor<3x64xf32>
  %y = linalg.matmul ins(%x, %w : tensor<3x64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<3x64xf32>) -> tensor<3x64xf32>
  return %y : tensor<3x64xf32>
}
