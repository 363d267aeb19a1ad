// Tensors become flat buffers: the intermediate one in the arena, and the result the caller's.
// RUN: occ opt %s --target haswell --passes lower-to-buffers > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: tensor<

// CHECK-LABEL: func.func @occ_main
// CHECK: call @occ_arena
// CHECK: call @occ_input
// CHECK: call @[[NEGATE:loops]]({{.*}} : (!llvm.ptr, memref<11xf32>, memref<11xf32>)
// CHECK: call @occ_reserve_output
// CHECK: call @loops_1(

// Eleven elements are a whole vector and a masked one.
// CHECK: func.func private @[[NEGATE]](
// CHECK: vector.load {{.*}} vector<8xf32>
// CHECK: vector.store
// CHECK: vector.maskedload %operand[%c8]
// CHECK: vector.maskedstore %result[%c8]

func.func @main(%x: tensor<11xf32>) -> tensor<11xf32> {
  %negated = arith.negf %x : tensor<11xf32>
  %y = math.absf %negated : tensor<11xf32>
  return %y : tensor<11xf32>
}
