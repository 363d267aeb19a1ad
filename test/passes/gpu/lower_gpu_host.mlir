// Device memory becomes calls on a stream, and a failed assertion an error rather than an abort.
// RUN: occ opt %s --target gpu --passes lower-gpu-host | filecheck %s

// CHECK:     llvm.call @occ_gpu_fail(
// CHECK:     %[[STREAM:.*]] = llvm.call @mgpuStreamCreate()
// CHECK:     llvm.call @mgpuMemAlloc(
// CHECK:     llvm.call @mgpuMemcpy({{.*}}, %[[STREAM]])
// CHECK:     llvm.call @mgpuStreamSynchronize(%[[STREAM]])
// CHECK:     llvm.mlir.global internal constant {{.*}}lower_gpu_host.mlir:12:3: it does not\00

func.func @f(%x: memref<8xf32>, %holds: i1) {
  cf.assert %holds, "it does not"
  %shared = gpu.alloc host_shared () : memref<8xf32>
  gpu.memcpy %shared, %x : memref<8xf32>, memref<8xf32>
  return
}
