// Exact operations on weights are done now. Exp is left to the code that will round it.
// RUN: occ opt %s --target haswell --passes fold-constants > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: = math.sqrt

// CHECK: %[[ROOT:.*]] = ml_program.global_load_const {{.*}} tensor<12xf32> {{.*}}"math.sqrt
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[ROOT]] :
// CHECK: = math.exp

func.func @main(%x: tensor<12xf32>) -> (tensor<12xf32>, tensor<12xf32>) {
  %one = arith.constant 1.0 : f32
  %w = tensor.generate {
  ^bb0(%i: index):
    %count = arith.index_cast %i : index to i32
    %value = arith.sitofp %count : i32 to f32
    %next = arith.addf %value, %one : f32
    tensor.yield %next : f32
  } : tensor<12xf32>
  %root = math.sqrt %w : tensor<12xf32>
  %y = arith.addf %x, %root : tensor<12xf32>
  %z = math.exp %w : tensor<12xf32>
  return %y, %z : tensor<12xf32>, tensor<12xf32>
}
