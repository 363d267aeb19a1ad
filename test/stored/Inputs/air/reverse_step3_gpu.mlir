module attributes {gpu.container_module, occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 1 : i64, occ.pipeline = {name = "air"}, occ.plan = {arena_bytes = 0 : i64, messages = [], sizes = 0 : i64, slots = 0 : i64, weights = []}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "gpu"}, occ.target = "x86-64:linux:gfx942"} {
  func.func @reverse(%arg0: memref<64xf32>, %arg1: memref<64xf32>) attributes {occ.entry = (memref<64xf32>, memref<64xf32>) -> (), occ.users = array<i64: 1, 1>, occ.written = array<i64: 1>} {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func  @reverse_kernel::@reverse_kernel blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)  args(%arg0 : memref<64xf32>, %arg1 : memref<64xf32>)
    return
  }
  gpu.module @reverse_kernel attributes {llvm.data_layout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"} {
    llvm.mlir.global internal @__wg_reverse_kernel_0() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<64 x f32>
    llvm.func @reverse_kernel(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: i64, %arg3: i64, %arg4: i64, %arg5: !llvm.ptr, %arg6: !llvm.ptr, %arg7: i64, %arg8: i64, %arg9: i64) attributes {gpu.kernel, gpu.known_block_size = array<i32: 64, 1, 1>, gpu.known_grid_size = array<i32: 1, 1, 1>, rocdl.flat_work_group_size = "64,64", rocdl.kernel, rocdl.reqd_work_group_size = array<i32: 64, 1, 1>} {
      %0 = llvm.mlir.constant(63 : index) : i64
      %1 = llvm.mlir.addressof @__wg_reverse_kernel_0 : !llvm.ptr<3>
      %2 = llvm.getelementptr %1[0, 0] : (!llvm.ptr<3>) -> !llvm.ptr<3>, !llvm.array<64 x f32>
      %3 = rocdl.workitem.id.x range <i32, 0, 64> : i32
      %4 = llvm.sext %3 : i32 to i64
      %5 = llvm.getelementptr inbounds|nuw %arg1[%4] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      %6 = llvm.load %5 : !llvm.ptr -> f32
      %7 = llvm.getelementptr inbounds|nuw %2[%4] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, f32
      llvm.store %6, %7 : f32, !llvm.ptr<3>
      llvm.fence syncscope("workgroup") release
      rocdl.s.barrier
      llvm.fence syncscope("workgroup") acquire
      %8 = llvm.sub %0, %4 : i64
      %9 = llvm.getelementptr inbounds|nuw %2[%8] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, f32
      %10 = llvm.load %9 : !llvm.ptr<3> -> f32
      %11 = llvm.getelementptr inbounds|nuw %arg6[%4] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      llvm.store %10, %11 : f32, !llvm.ptr
      llvm.return
    }
  }
}
