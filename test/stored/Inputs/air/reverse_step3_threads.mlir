module attributes {gpu.container_module, occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 1 : i64, occ.pipeline = {name = "air-cpu"}, occ.plan = {arena_bytes = 0 : i64, messages = [], sizes = 0 : i64, slots = 0 : i64, weights = []}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "threads"}, occ.target = "x86-64:linux"} {
  func.func private @occ_gpu_launch(!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64, i64, i64, i64)
  func.func private @occ_gpu_wait(!llvm.ptr, i64, i64)
  func.func private @occ_gpu_id(!llvm.ptr, i64) -> i64
  func.func @reverse(%arg0: memref<64xf32>, %arg1: memref<64xf32>) attributes {occ.entry = (memref<64xf32>, memref<64xf32>) -> (), occ.written = array<i64: 1>} {
    %c0_i64 = arith.constant 0 : i64
    %c64_i64 = arith.constant 64 : i64
    %c256_i64 = arith.constant 256 : i64
    %f = constant @reverse_kernel.reverse_kernel : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %0 = llvm.mlir.poison : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)>
    %c1_i64 = arith.constant 1 : i64
    %1 = llvm.alloca %c1_i64 x !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> : (i64) -> !llvm.ptr
    %2 = builtin.unrealized_conversion_cast %arg0 : memref<64xf32> to !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %3 = llvm.insertvalue %2, %0[0] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    %4 = builtin.unrealized_conversion_cast %arg1 : memref<64xf32> to !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %5 = llvm.insertvalue %4, %3[1] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    llvm.store %5, %1 : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)>, !llvm.ptr
    %6 = builtin.unrealized_conversion_cast %f : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> () to !llvm.ptr
    call @occ_gpu_launch(%6, %1, %c256_i64, %c1_i64, %c1_i64, %c1_i64, %c64_i64, %c1_i64, %c1_i64, %c0_i64) : (!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64, i64, i64, i64) -> ()
    return
  }
  func.func private @reverse_kernel.reverse_kernel(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr) {
    %c29_i64 = arith.constant 29 : i64
    %c2_i64 = arith.constant 2 : i64
    %c9_i64 = arith.constant 9 : i64
    %c6_i64 = arith.constant 6 : i64
    %c3_i64 = arith.constant 3 : i64
    %c0_i64 = arith.constant 0 : i64
    %c64 = arith.constant 64 : index
    %c63 = arith.constant 63 : index
    %c0 = arith.constant 0 : index
    %0 = llvm.mlir.zero : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %1 = llvm.insertvalue %arg1, %0[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %2 = llvm.insertvalue %arg1, %1[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %3 = builtin.unrealized_conversion_cast %2 : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> to memref<?xi8>
    %4 = llvm.load %arg2 : !llvm.ptr -> !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)>
    %5 = llvm.extractvalue %4[0] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    %6 = builtin.unrealized_conversion_cast %5 : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> to memref<64xf32>
    %7 = llvm.extractvalue %4[1] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    %8 = builtin.unrealized_conversion_cast %7 : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> to memref<64xf32>
    %view = memref.view %3[%c0][] : memref<?xi8> to memref<64xf32>
    %9 = call @occ_gpu_id(%arg0, %c0_i64) : (!llvm.ptr, i64) -> i64
    %10 = call @occ_gpu_id(%arg0, %c3_i64) : (!llvm.ptr, i64) -> i64
    %11 = call @occ_gpu_id(%arg0, %c6_i64) : (!llvm.ptr, i64) -> i64
    %12 = call @occ_gpu_id(%arg0, %c9_i64) : (!llvm.ptr, i64) -> i64
    %13 = call @occ_gpu_id(%arg0, %c0_i64) : (!llvm.ptr, i64) -> i64
    %14 = arith.index_cast %13 : i64 to index
    %15 = arith.cmpi sge, %14, %c0 : index
    %16 = arith.cmpi slt, %14, %c64 : index
    %17 = arith.andi %15, %16 : i1
    cf.assert %17, "ERROR: Runtime op verification failed\0A^ out-of-bounds access\0ALocation: loc(\22reverse.mlir\22:5:5)"
    %18 = memref.load %6[%14] : memref<64xf32>
    cf.assert %17, "ERROR: Runtime op verification failed\0A^ out-of-bounds access\0ALocation: loc(\22reverse.mlir\22:5:5)"
    memref.store %18, %view[%14] : memref<64xf32>
    call @occ_gpu_wait(%arg0, %c2_i64, %c29_i64) : (!llvm.ptr, i64, i64) -> ()
    %19 = arith.subi %c63, %14 : index
    %20 = arith.cmpi sge, %19, %c0 : index
    %21 = arith.cmpi slt, %19, %c64 : index
    %22 = arith.andi %20, %21 : i1
    cf.assert %22, "ERROR: Runtime op verification failed\0A^ out-of-bounds access\0ALocation: loc(\22reverse.mlir\22:7:16)"
    %23 = memref.load %view[%19] : memref<64xf32>
    cf.assert %17, "ERROR: Runtime op verification failed\0A^ out-of-bounds access\0ALocation: loc(\22reverse.mlir\22:8:7)"
    memref.store %23, %8[%14] : memref<64xf32>
    return
  }
}
