// Equal nodes merge, and then so do their users, equal weights included.
// RUN: occ opt %s --target haswell --passes merge-common | filecheck %s

// CHECK: ml_program.global_load_const
// CHECK-NOT: ml_program.global_load_const
// CHECK: = arith.mulf
// CHECK-NOT: = arith.mulf
// CHECK: = math.exp
// CHECK-NOT: = math.exp
// CHECK: arith.addf %in, %in :

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %v = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %a = arith.mulf %x, %v : tensor<2xf32>
  %b = arith.mulf %x, %w : tensor<2xf32>
  %c = math.exp %a : tensor<2xf32>
  %d = math.exp %b : tensor<2xf32>
  %y = arith.addf %c, %d : tensor<2xf32>
  return %y : tensor<2xf32>
}
