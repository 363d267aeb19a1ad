// 56000 bytes of workgroup memory fit AMD's 64 KiB, and not NVIDIA's 48.
// RUN: occ opt %s --gpu-arch gfx942 --passes check-kernels
// RUN: ! occ opt %s --gpu-arch sm_80 --passes check-kernels 2> %t
// RUN: filecheck %s < %t

// CHECK: check_kernels.mlir:10:3: this kernel needs 56000 bytes of sm_80's workgroup memory, and can have 49152

gpu.module @kernels {
  memref.global "private" @more : memref<4000xf32, 3>
  gpu.func @f() workgroup(%some : memref<10000xf32, 3>) kernel {
    %more = memref.get_global @more : memref<4000xf32, 3>
    gpu.return
  }
}
