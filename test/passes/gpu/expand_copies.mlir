// RUN: occ opt %s --target gpu --passes expand-copies,canonicalize | filecheck %s

// CHECK:     memref.reinterpret_cast {{.*}} to offset: [5], sizes: [22], strides: [1]
// CHECK:     scf.for %[[I:.*]] = %c0 to %c8
// CHECK:     %[[AT:.*]] = arith.muli %[[I]], %c3
// CHECK:     memref.load %{{.*}}[%[[AT]]]
// CHECK-NOT: memref.copy

gpu.module @kernels {
  gpu.func @f(%x: memref<8xf32, strided<[3], offset: 5>>, %y: memref<8xf32>) kernel {
    memref.copy %x, %y : memref<8xf32, strided<[3], offset: 5>> to memref<8xf32>
    gpu.return
  }
}
