// Only the first loop both indexes private memory and is short.
// RUN: occ opt %s --target gpu --passes 'unroll-private-loops{limit=100}' | filecheck %s

// CHECK:     memref<64xf32, 5>
// CHECK:     } {loop_annotation =
// CHECK-NOT: } {loop_annotation =

gpu.module @kernels {
  gpu.func @f(%x: f32, %global: memref<64xf32>) private(%own : memref<64xf32, 5>) kernel {
    affine.for %i = 0 to 8 {
      affine.store %x, %own[%i + 1] : memref<64xf32, 5>
    }
    affine.for %i = 0 to 64 {
      affine.store %x, %own[%i] : memref<64xf32, 5>
    }
    affine.for %i = 0 to 8 {
      affine.store %x, %global[%i] : memref<64xf32>
    }
    gpu.return
  }
}
