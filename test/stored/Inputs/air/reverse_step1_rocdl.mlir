module attributes {occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 0 : i64, occ.pipeline = {name = "air"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "rocdl"}, occ.target = "x86-64:linux:gfx942"} {
  func.func @reverse(%arg0: memref<64xf32>, %arg1: memref<64xf32>) attributes {occ.entry = (memref<64xf32>, memref<64xf32>) -> (), occ.written = array<i64: 1>} {
    %c63 = arith.constant 63 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch blocks(%arg2, %arg3, %arg4) in (%arg8 = %c1, %arg9 = %c1, %arg10 = %c1) threads(%arg5, %arg6, %arg7) in (%arg11 = %c64, %arg12 = %c1, %arg13 = %c1) workgroup(%arg14 : memref<64xf32, 3>) {
      %0 = memref.load %arg0[%arg5] : memref<64xf32>
      memref.store %0, %arg14[%arg5] : memref<64xf32, 3>
      gpu.barrier
      %1 = arith.subi %c63, %arg5 : index
      %2 = memref.load %arg14[%1] : memref<64xf32, 3>
      memref.store %2, %arg1[%arg5] : memref<64xf32>
      gpu.terminator
    }
    return
  }
}
