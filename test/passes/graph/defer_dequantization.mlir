// The bytes are multiplied as integers. The zero point and the scales apply to the sums.
// RUN: occ opt %s --target haswell --passes fold-views,defer-dequantization | filecheck %s

// CHECK-NOT: = arith.mulf
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0, %arg1 : tensor<6x16xi8>, tensor<16x8xi8>)
// CHECK: arith.muli
// CHECK: arith.subi
// CHECK: arith.sitofp
// CHECK: arith.mulf

func.func @main(%a: tensor<6x16xi8>, %b: tensor<16x8xi8>) -> tensor<6x8xf32> {
  %seven = arith.constant 7 : i32
  %zero = arith.constant 0 : i32
  %scale = arith.constant 0.1 : f32
  %left_empty = tensor.empty() : tensor<6x16xf32>
  %left = linalg.map ins(%a : tensor<6x16xi8>) outs(%left_empty : tensor<6x16xf32>) (%code: i8, %unused: f32) {
    %wide = arith.extsi %code : i8 to i32
    %steps = arith.subi %wide, %seven : i32
    %real = arith.sitofp %steps : i32 to f32
    %scaled = arith.mulf %real, %scale : f32
    linalg.yield %scaled : f32
  }
  %right_empty = tensor.empty() : tensor<16x8xf32>
  %right = linalg.map ins(%b : tensor<16x8xi8>) outs(%right_empty : tensor<16x8xf32>) (%code: i8, %unused: f32) {
    %wide = arith.extsi %code : i8 to i32
    %steps = arith.subi %wide, %zero : i32
    %real = arith.sitofp %steps : i32 to f32
    %scaled = arith.mulf %real, %scale : f32
    linalg.yield %scaled : f32
  }
  %y_start = arith.constant dense<0.0> : tensor<6x8xf32>
  %y = linalg.matmul ins(%left, %right : tensor<6x16xf32>, tensor<16x8xf32>) outs(%y_start : tensor<6x8xf32>) -> tensor<6x8xf32>
  return %y : tensor<6x8xf32>
}
