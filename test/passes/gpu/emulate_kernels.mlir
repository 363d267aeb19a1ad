// The CPU's third stage (check-accesses, emulate-kernels) and its last (suspend-at-barriers).
// RUN: occ compile %s --target haswell --tmpdir %t -o %t.mlir -q
// RUN: filecheck %s --check-prefix THREADS < %t/emulate_kernels_step3_threads.mlir
// RUN: filecheck %s --check-prefix LLVM < %t.mlir

// THREADS-LABEL: func.func @f(
// THREADS:       call @occ_gpu_launch(
// THREADS-LABEL: func.func private @f_kernel.f_kernel(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr)
// THREADS:       memref.view {{.*}} to memref<8xf32>
// THREADS:       call @occ_gpu_id(%arg0,
// THREADS:       cf.assert {{.*}}out-of-bounds access
// THREADS:       call @occ_gpu_wait(%arg0,
// THREADS-NOT:   gpu.

// LLVM:          llvm.func @f_kernel.f_kernel({{.*}}presplitcoroutine
// LLVM:          llvm.intr.coro.begin
// LLVM:          llvm.call @occ_gpu_wait(
// LLVM:          llvm.intr.coro.suspend
// LLVM:          llvm.intr.coro.end

func.func @f(%x: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1)
             workgroup(%shared : memref<8xf32, 3>) {
    %value = memref.load %x[%tx] : memref<?xf32>
    memref.store %value, %shared[%tx] : memref<8xf32, 3>
    gpu.barrier
    %other = memref.load %shared[%c1] : memref<8xf32, 3>
    memref.store %other, %x[%tx] : memref<?xf32>
    gpu.terminator
  }
  return
}
