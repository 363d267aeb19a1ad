// RUN: occ opt %s --target gpu --passes legalize-kernels | filecheck %s

// CHECK:     memref.alloca() : memref<2xf32, 5>
// CHECK:     memref.memory_space_cast
// CHECK:     arith.mulf %{{.*}} fastmath<contract> : f16
// CHECK:     arith.extf
// CHECK-NOT: math.exp
// CHECK:     math.fma
// CHECK:     arith.truncf
// CHECK:     llvm.intr.trap

gpu.module @kernels {
  gpu.func @f(%x: f16, %holds: i1) kernel {
    %stack = memref.alloca() : memref<2xf32>
    %square = arith.mulf %x, %x : f16
    %power = math.exp %square : f16
    cf.assert %holds, "it does not"
    gpu.return
  }
}
