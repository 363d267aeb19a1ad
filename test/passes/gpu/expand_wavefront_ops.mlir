// A wavefront of 64 is one shuffle on AMD. On NVIDIA its two warps meet at a barrier of their own.
// RUN: occ opt %s --gpu-arch gfx942 --passes expand-wavefront-ops | filecheck %s --check-prefix AMD
// RUN: occ opt %s --gpu-arch sm_90 --passes expand-wavefront-ops | filecheck %s --check-prefix NVIDIA

// AMD-NOT:     workgroup(
// AMD-COUNT-2: gpu.shuffle idx
// AMD-NOT:     gpu.shuffle

// NVIDIA:      workgroup({{.*}} : memref<128xi32, 3>)
// NVIDIA:      memref.store
// NVIDIA:      "llvm.nvvm.barrier.cta.sync.count"
// NVIDIA:      memref.load
// NVIDIA:      "llvm.nvvm.barrier.cta.sync.count"
// NVIDIA:      "llvm.nvvm.shfl.sync.idx.i32"

gpu.module @kernels {
  gpu.func @f(%x: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c1 = arith.constant 1 : i32
    %c16 = arith.constant 16 : i32
    %c64 = arith.constant 64 : i32
    %far, %0 = gpu.shuffle down %x, %c1, %c64 {occ.lanes = 64} : f32
    %near, %1 = gpu.shuffle down %far, %c1, %c16 {occ.lanes = 64} : f32
    gpu.return
  }
}
