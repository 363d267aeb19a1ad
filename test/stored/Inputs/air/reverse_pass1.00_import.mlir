module attributes {occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 0 : i64, occ.pipeline = {name = "air"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "rocdl", passes_run = 0 : i64}, occ.target = "x86-64:linux:gfx942"} {
  func.func @reverse(%arg0: memref<64xf32>, %arg1: memref<64xf32>) attributes {occ.entry = (memref<64xf32>, memref<64xf32>) -> (), occ.written = array<i64: 1>} {
    "air.segment"() ({
      %c64 = arith.constant 64 : index
      %alloc = memref.alloc() : memref<64xf32, 1>
      "air.dma_memcpy_nd"(%alloc, %arg0) {groups = array<i32: 1, 0, 0, 0, 1, 0, 0, 0>} : (memref<64xf32, 1>, memref<64xf32>) -> ()
      "air.herd"(%c64) ({
      ^bb0(%arg2: index):
        %c-1 = arith.constant -1 : index
        %0 = arith.muli %arg2, %c-1 overflow<nsw> : index
        %c63 = arith.constant 63 : index
        %1 = arith.addi %0, %c63 : index
        %2 = memref.load %alloc[%1] : memref<64xf32, 1>
        memref.store %2, %arg1[%arg2] : memref<64xf32>
      }, {
      }) : (index) -> ()
    }, {
    }) : () -> ()
    return
  }
}
