// A buffer goes where its users can reach it: 0 is the host, 1 the device, and 2 both.
// RUN: occ opt %s --target gpu --passes place-on-device | filecheck %s

// CHECK:      occ.users = array<i64: 1, 0, 2>, occ.written = array<i64: 0, 2>
// CHECK:      %[[TEMPORARY:.*]] = gpu.alloc () : memref<f32>
// CHECK-NEXT: memref.alloc()
// CHECK:      gpu.dealloc %[[TEMPORARY]]

module attributes {gpu.container_module} {
  func.func @f(%device: memref<f32>, %host: memref<f32>, %both: memref<f32>) {
    %c1 = arith.constant 1 : index
    %temporary = memref.alloc() : memref<f32>
    %own = memref.alloc() : memref<f32>
    memref.copy %host, %own : memref<f32> to memref<f32>
    memref.copy %own, %both : memref<f32> to memref<f32>
    gpu.launch_func @kernels::@copy blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%both : memref<f32>, %temporary : memref<f32>)
    gpu.launch_func @kernels::@copy blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%temporary : memref<f32>, %device : memref<f32>)
    memref.dealloc %temporary : memref<f32>
    return
  }
  gpu.module @kernels {
    gpu.func @copy(%from: memref<f32>, %to: memref<f32>) kernel {
      memref.copy %from, %to : memref<f32> to memref<f32>
      gpu.return
    }
  }
}
