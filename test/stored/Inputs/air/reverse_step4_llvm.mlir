module attributes {gpu.container_module, occ.dump_version = 1 : i64, occ.gpu_program = "reverse", occ.kernels = 1 : i64, occ.pipeline = {name = "air-cpu"}, occ.plan = {arena_bytes = 0 : i64, messages = [], sizes = 0 : i64, slots = 0 : i64, weights = []}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "arg0", shape = [64]}, {dtype = 1 : i64, name = "arg1", shape = [64]}], outputs = [{dtype = 1 : i64, name = "arg1", shape = [64]}]}, occ.stage = {name = "llvm"}, occ.target = "x86-64:linux"} {
  llvm.func @occ_gpu_fail(!llvm.ptr) attributes {sym_visibility = "private"}
  llvm.func @occ_gpu_launch(!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64, i64, i64, i64) attributes {sym_visibility = "private"}
  llvm.func @occ_gpu_wait(!llvm.ptr, i64, i64) attributes {sym_visibility = "private"}
  llvm.func @occ_gpu_id(!llvm.ptr, i64) -> i64 attributes {sym_visibility = "private"}
  llvm.func @reverse(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: i64, %arg3: i64, %arg4: i64, %arg5: !llvm.ptr, %arg6: !llvm.ptr, %arg7: i64, %arg8: i64, %arg9: i64) attributes {occ.entry = (memref<64xf32>, memref<64xf32>) -> (), occ.written = array<i64: 1>} {
    %0 = llvm.mlir.constant(1 : i64) : i64
    %1 = llvm.mlir.poison : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)>
    %2 = llvm.mlir.addressof @reverse_kernel.reverse_kernel : !llvm.ptr
    %3 = llvm.mlir.constant(256 : i64) : i64
    %4 = llvm.mlir.constant(64 : i64) : i64
    %5 = llvm.mlir.constant(0 : i64) : i64
    %6 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %7 = llvm.insertvalue %arg5, %6[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %8 = llvm.insertvalue %arg6, %7[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %9 = llvm.insertvalue %arg7, %8[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %10 = llvm.insertvalue %arg8, %9[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %11 = llvm.insertvalue %arg9, %10[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %12 = llvm.insertvalue %arg0, %6[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %13 = llvm.insertvalue %arg1, %12[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %14 = llvm.insertvalue %arg2, %13[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %15 = llvm.insertvalue %arg3, %14[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %16 = llvm.insertvalue %arg4, %15[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %17 = llvm.alloca %0 x !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> : (i64) -> !llvm.ptr
    %18 = llvm.insertvalue %16, %1[0] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    %19 = llvm.insertvalue %11, %18[1] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    llvm.store %19, %17 : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)>, !llvm.ptr
    llvm.call @occ_gpu_launch(%2, %17, %3, %0, %0, %0, %4, %0, %0, %5) : (!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64, i64, i64, i64) -> ()
    llvm.return
  }
  llvm.func @reverse_kernel.reverse_kernel(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr) attributes {passthrough = ["presplitcoroutine"], sym_visibility = "private"} {
    %0 = llvm.mlir.zero : !llvm.ptr
    %1 = llvm.mlir.constant(64 : i32) : i32
    %2 = llvm.intr.coro.id %1, %0, %0, %0 : (i32, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> token
    %3 = llvm.intr.coro.size : i64
    %4 = llvm.call @occ_gpu_frame(%arg0, %3) : (!llvm.ptr, i64) -> !llvm.ptr
    %5 = llvm.intr.coro.begin %2, %4 : (token, !llvm.ptr) -> !llvm.ptr
    llvm.call @occ_gpu_begin(%arg0, %5) : (!llvm.ptr, !llvm.ptr) -> ()
    %6 = llvm.mlir.none : token
    %7 = llvm.mlir.addressof @occ_text_9 : !llvm.ptr
    %8 = llvm.mlir.addressof @occ_text_8 : !llvm.ptr
    %9 = llvm.mlir.addressof @occ_text_7 : !llvm.ptr
    %10 = llvm.mlir.addressof @occ_text_5 : !llvm.ptr
    %11 = llvm.mlir.constant(true) : i1
    %12 = llvm.mlir.constant(29 : i64) : i64
    %13 = llvm.mlir.constant(2 : i64) : i64
    %14 = llvm.mlir.constant(9 : i64) : i64
    %15 = llvm.mlir.constant(6 : i64) : i64
    %16 = llvm.mlir.constant(3 : i64) : i64
    %17 = llvm.mlir.constant(0 : i64) : i64
    %18 = llvm.mlir.constant(64 : index) : i64
    %19 = llvm.mlir.constant(63 : index) : i64
    %20 = llvm.mlir.constant(0 : index) : i64
    %21 = llvm.load %arg2 : !llvm.ptr -> !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)>
    %22 = llvm.call @occ_gpu_id(%arg0, %17) : (!llvm.ptr, i64) -> i64
    %23 = llvm.call @occ_gpu_id(%arg0, %16) : (!llvm.ptr, i64) -> i64
    %24 = llvm.call @occ_gpu_id(%arg0, %15) : (!llvm.ptr, i64) -> i64
    %25 = llvm.call @occ_gpu_id(%arg0, %14) : (!llvm.ptr, i64) -> i64
    %26 = llvm.call @occ_gpu_id(%arg0, %17) : (!llvm.ptr, i64) -> i64
    %27 = llvm.icmp "sge" %26, %20 : i64
    %28 = llvm.icmp "slt" %26, %18 : i64
    %29 = llvm.and %27, %28 : i1
    %30 = llvm.xor %29, %11 : i1
    llvm.cond_br %30, ^bb1, ^bb2
  ^bb1:  // pred: ^bb0
    llvm.call @occ_gpu_fail(%10) : (!llvm.ptr) -> ()
    llvm.br ^bb2
  ^bb2:  // 2 preds: ^bb0, ^bb1
    %31 = llvm.extractvalue %21[0, 1] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    %32 = llvm.getelementptr inbounds|nuw %31[%26] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %33 = llvm.load %32 : !llvm.ptr -> f32
    %34 = llvm.xor %29, %11 : i1
    llvm.cond_br %34, ^bb3, ^bb4
  ^bb3:  // pred: ^bb2
    llvm.call @occ_gpu_fail(%9) : (!llvm.ptr) -> ()
    llvm.br ^bb4
  ^bb4:  // 2 preds: ^bb2, ^bb3
    %35 = llvm.getelementptr inbounds|nuw %arg1[%26] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %33, %35 : f32, !llvm.ptr
    llvm.call @occ_gpu_wait(%arg0, %13, %12) : (!llvm.ptr, i64, i64) -> ()
    %36 = llvm.mlir.constant(false) : i1
    %37 = llvm.intr.coro.suspend %6, %36 : i8
    %38 = llvm.mlir.constant(0 : i8) : i8
    %39 = llvm.icmp "eq" %37, %38 : i8
    llvm.cond_br %39, ^bb5, ^bb10
  ^bb5:  // pred: ^bb4
    %40 = llvm.sub %19, %26 : i64
    %41 = llvm.icmp "sge" %40, %20 : i64
    %42 = llvm.icmp "slt" %40, %18 : i64
    %43 = llvm.and %41, %42 : i1
    %44 = llvm.xor %43, %11 : i1
    llvm.cond_br %44, ^bb6, ^bb7
  ^bb6:  // pred: ^bb5
    llvm.call @occ_gpu_fail(%8) : (!llvm.ptr) -> ()
    llvm.br ^bb7
  ^bb7:  // 2 preds: ^bb5, ^bb6
    %45 = llvm.getelementptr inbounds|nuw %arg1[%40] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %46 = llvm.load %45 : !llvm.ptr -> f32
    %47 = llvm.xor %29, %11 : i1
    llvm.cond_br %47, ^bb8, ^bb9
  ^bb8:  // pred: ^bb7
    llvm.call @occ_gpu_fail(%7) : (!llvm.ptr) -> ()
    llvm.br ^bb9
  ^bb9:  // 2 preds: ^bb7, ^bb8
    %48 = llvm.extractvalue %21[1, 1] : !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>)> 
    %49 = llvm.getelementptr inbounds|nuw %48[%26] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %46, %49 : f32, !llvm.ptr
    llvm.br ^bb10
  ^bb10:  // 2 preds: ^bb4, ^bb9
    %50 = llvm.mlir.constant(false) : i1
    %51 = llvm.intr.coro.end %5, %50, %6 : (!llvm.ptr, i1, token) -> i1
    llvm.return
  }
  llvm.mlir.global internal constant @occ_text_5("reverse.mlir:5:5: out-of-bounds access\00") {addr_space = 0 : i32}
  llvm.mlir.global internal constant @occ_text_7("reverse.mlir:5:5: out-of-bounds access\00") {addr_space = 0 : i32}
  llvm.mlir.global internal constant @occ_text_8("reverse.mlir:7:16: out-of-bounds access\00") {addr_space = 0 : i32}
  llvm.mlir.global internal constant @occ_text_9("reverse.mlir:8:7: out-of-bounds access\00") {addr_space = 0 : i32}
  llvm.func @occ_gpu_frame(!llvm.ptr, i64) -> !llvm.ptr
  llvm.func @occ_gpu_begin(!llvm.ptr, !llvm.ptr)
  llvm.func @occ_gpu_resume(%arg0: !llvm.ptr) {
    llvm.intr.coro.resume %arg0 : !llvm.ptr
    llvm.return
  }
}
