module attributes {gpu.container_module, occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 0 : i64, occ.pipeline = {text = "version = 1\0Adescription = \22Lowers AIR or the gpu dialect to a GPU binary, and host code that launches it.\22\0A\0A# The stages are named as aircc names its dumps, for NVIDIA too.\0A[[stage]]\0Aname = \22rocdl\22\0Apasses = [\22air-to-gpu\22]\0A\0A[[stage]]\0Aname = \22outlined\22\0Apasses = [\22gpu-launch-sink-index-computations\22, \22gpu-kernel-outlining\22, \22symbol-dce\22, \22canonicalize\22]\0A\0A[[stage]]\0Aname = \22gpu\22\0Apasses = [\0A    \22gpu.module(inline)\22,\0A    \22convert-linalg-to-loops\22,\0A    \22expand-copies\22,\0A    \22expand-wavefront-ops\22,\0A    \22check-kernels\22,\0A    \22place-on-device\22,\0A    \22convert-vector-to-scf{full-unroll}\22,\0A    \22memref-expand\22,\0A    \22expand-strided-metadata\22,\0A    \22lower-affine\22,\0A    \22canonicalize\22,\0A    \22unroll-private-loops\22,\0A    \22legalize-kernels\22,\0A    \22arith-expand\22,\0A    \22convert-scf-to-cf\22,\0A    \22convert-kernels-to-llvm\22,\0A]\0A\0A[[stage]]\0Aname = \22binary\22\0Apasses = [\22embed-binaries\22, \22expand-math\22, \22convert-vector-to-llvm\22, \22lower-gpu-host\22]\0A"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "outlined"}, occ.target = "x86-64:linux:gfx942"} {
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
