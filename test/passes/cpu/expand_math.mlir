// exp gets a polynomial that is inlined. sin has one too, and the C library for a huge angle.
// RUN: occ opt %s --target haswell --passes lower-to-buffers,expand-math \
// RUN:   > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: = math.exp
// GONE-NOT: = math.sin

// CHECK: call @occ_exp_8xf32
// CHECK: call @occ_sin_8xf32

// CHECK: func.func private @occ_exp_8xf32{{.*}}llvm.always_inline
// CHECK-NOT: call
// CHECK: math.fma
// CHECK-NOT: call
// CHECK: func.func private @occ_sin_8xf32
// CHECK: math.fma
// CHECK: vector.reduction <and>
// CHECK: else
// CHECK-COUNT-8: call @sinf

func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %y = math.exp %x : tensor<8xf32>
  %z = math.sin %x : tensor<8xf32>
  return %y, %z : tensor<8xf32>, tensor<8xf32>
}
