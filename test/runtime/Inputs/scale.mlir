llvm.func @mgpuStreamCreate() -> !llvm.ptr
llvm.func @mgpuStreamWaitEvent(!llvm.ptr, !llvm.ptr)
llvm.func @mgpuEventCreate() -> !llvm.ptr
llvm.func @mgpuEventRecord(!llvm.ptr, !llvm.ptr)
llvm.func @mgpuEventSynchronize(!llvm.ptr)
llvm.func @mgpuEventElapsedTime(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32

// Scales x in place. If asked, it also makes each of the other calls, and releases nothing.
func.func @scale(%x: memref<?xf32>, %factor: f32, %more: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %size = memref.dim %x, %c0 : memref<?xf32>
  %blocks = arith.divui %size, %c8 : index
  air.launch (%b) in (%n=%blocks) args(%x=%x, %factor=%factor) : memref<?xf32>, f32 {
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    air.herd tile (%i, %j) in (%ni=%c4, %nj=%c2) args(%b=%b, %x=%x, %factor=%factor)
        : index, memref<?xf32>, f32 {
      %old = affine.load %x[%b * 8 + %j * 4 + %i] : memref<?xf32>
      %new = arith.mulf %old, %factor : f32
      affine.store %new, %x[%b * 8 + %j * 4 + %i] : memref<?xf32>
    }
  }
  %time = scf.if %more -> f32 {
    %one = arith.constant 1 : i32
    %two = arith.constant 2 : i16
    %words = gpu.alloc host_shared () : memref<5xi32>
    %halves = gpu.alloc () : memref<3xi16>
    gpu.memset %words, %one : memref<5xi32>, i32
    gpu.memset %halves, %two : memref<3xi16>, i16
    gpu.dealloc %halves : memref<3xi16>
    %stream = llvm.call @mgpuStreamCreate() : () -> !llvm.ptr
    %event = llvm.call @mgpuEventCreate() : () -> !llvm.ptr
    %slot = llvm.alloca %one x f32 : (i32) -> !llvm.ptr
    llvm.call @mgpuEventRecord(%event, %stream) : (!llvm.ptr, !llvm.ptr) -> ()
    llvm.call @mgpuStreamWaitEvent(%stream, %event) : (!llvm.ptr, !llvm.ptr) -> ()
    llvm.call @mgpuEventSynchronize(%event) : (!llvm.ptr) -> ()
    %0 = llvm.call @mgpuEventElapsedTime(%slot, %event, %event) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %elapsed = llvm.load %slot : !llvm.ptr -> f32
    scf.yield %elapsed : f32
  } else {
    scf.yield %factor : f32
  }
  return %time : f32
}
