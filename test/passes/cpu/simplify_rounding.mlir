// A quotient that is only rounded becomes two products. Without an FMA it stays.
// RUN: occ opt %s --target haswell --passes simplify-rounding | filecheck %s
// RUN: occ opt %s --target x86-64-v2 --passes simplify-rounding | filecheck %s --check-prefix SSE

// CHECK-NOT: = arith.divf
// CHECK: = arith.mulf
// CHECK-NEXT: math.fma

// SSE: = arith.divf

func.func @main(%x: tensor<64xf32>) -> tensor<64xi8> {
  %scale = arith.constant 0.3 : f32
  %low = arith.constant -128.0 : f32
  %high = arith.constant 127.0 : f32
  %bias = arith.constant 12582912.0 : f32
  %empty = tensor.empty() : tensor<64xi8>
  %y = linalg.map ins(%x : tensor<64xf32>) outs(%empty : tensor<64xi8>) (%value: f32, %unused: i8) {
    %steps = arith.divf %value, %scale : f32
    %is_above = arith.cmpf olt, %low, %steps : f32
    %raised = arith.select %is_above, %steps, %low : f32
    %is_below = arith.cmpf olt, %raised, %high : f32
    %clamped = arith.select %is_below, %raised, %high : f32
    %biased = arith.addf %clamped, %bias : f32
    %bits = arith.bitcast %biased : f32 to i32
    %code = arith.trunci %bits : i32 to i8
    linalg.yield %code : i8
  }
  return %y : tensor<64xi8>
}
