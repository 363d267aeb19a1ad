module attributes {gpu.container_module, occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 0 : i64, occ.pipeline = {name = "air"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "outlined"}, occ.target = "x86-64:linux:gfx942"} {
  func.func @reverse(%arg0: memref<64xf32>, %arg1: memref<64xf32>) attributes {occ.entry = (memref<64xf32>, memref<64xf32>) -> (), occ.written = array<i64: 1>} {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func  @reverse_kernel::@reverse_kernel blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)  args(%arg0 : memref<64xf32>, %arg1 : memref<64xf32>)
    return
  }
  gpu.module @reverse_kernel {
    gpu.func @reverse_kernel(%arg0: memref<64xf32>, %arg1: memref<64xf32>) workgroup(%arg2 : memref<64xf32, 3>) kernel attributes {known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
      %c63 = arith.constant 63 : index
      %thread_id_x = gpu.thread_id x
      %0 = memref.load %arg0[%thread_id_x] : memref<64xf32>
      memref.store %0, %arg2[%thread_id_x] : memref<64xf32, 3>
      gpu.barrier
      %1 = arith.subi %c63, %thread_id_x : index
      %2 = memref.load %arg2[%1] : memref<64xf32, 3>
      memref.store %2, %arg1[%thread_id_x] : memref<64xf32>
      gpu.return
    }
  }
}
