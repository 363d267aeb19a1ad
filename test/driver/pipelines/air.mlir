// Stages 2 and 3 (convert-kernels-to-llvm), and the last (embed-binaries), for each vendor.
// RUN: occ compile %s --target gpu --tmpdir %t -o %t.mlir -q
// RUN: filecheck %s --check-prefix OUTLINED < %t/air_step2_outlined.mlir
// RUN: filecheck %s --check-prefix ROCDL < %t/air_step3_gpu.mlir
// RUN: filecheck %s --check-prefix HSACO < %t.mlir
// RUN: occ compile %t/air_step2_outlined.mlir --gpu-arch sm_90 --tmpdir %t -o %t.mlir -q
// RUN: filecheck %s --check-prefix NVVM < %t/air_step3_gpu.mlir
// RUN: filecheck %s --check-prefix PTX < %t.mlir

// OUTLINED: gpu.launch_func @f_kernel::@f_kernel blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
// OUTLINED: gpu.module @f_kernel
// OUTLINED: gpu.func @f_kernel({{.*}}) workgroup({{.*}}memref<256xf32, 3>) private({{.*}}memref<4xf32, 5>) kernel

// ROCDL:      llvm.mlir.global internal {{.*}} {addr_space = 3 : i32, alignment = 16 : i64}
// ROCDL:      llvm.alloca {{.*}} -> !llvm.ptr<5>
// ROCDL:      rocdl.workitem.id.x
// ROCDL:      llvm.cond_br
// ROCDL:      rocdl.s.barrier

// HSACO:      llvm.func @f(
// HSACO:      gpu.launch_func
// HSACO:      gpu.binary @f_kernel {{.*}}#rocdl.target<chip = "gfx942">, bin = "\7FELF

// NVVM-NOT:   !llvm.ptr<5>
// NVVM:       nvvm.read.ptx.sreg.tid.x
// NVVM:       nvvm.barrier

// PTX:        gpu.binary @f_kernel {{.*}}#nvvm.target<chip = "sm_90"{{.*}}assembly = "{{.*}}.entry f_kernel

func.func @f(%x: memref<256xf32>) {
  air.segment args(%x=%x) : memref<256xf32> {
    %c64 = arith.constant 64 : index
    %shared = memref.alloc() : memref<256xf32, 1>
    air.dma_memcpy_nd (%shared[] [] [], %x[] [] []) : (memref<256xf32, 1>, memref<256xf32>)
    air.herd tile (%i) in (%n=%c64) args(%x=%x, %shared=%shared) : memref<256xf32>, memref<256xf32, 1> {
      %own = memref.alloc() : memref<4xf32, 2>
      air.dma_memcpy_nd (%own[] [] [], %shared[%i] [4] [1]) : (memref<4xf32, 2>, memref<256xf32, 1>)
      air.dma_memcpy_nd (%x[%i] [4] [64], %own[] [] []) : (memref<256xf32>, memref<4xf32, 2>)
    }
  }
  return
}
