// A parallel loop becomes a task for the runtime's threads, and its own buffer a view of scratch memory.
// RUN: occ opt %s --target haswell --passes fuse-rows,lower-to-buffers,dispatch-parallel-loops \
// RUN:   > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: scf.parallel
// GONE-NOT: memref.alloc(

// CHECK: func.func private @kernel.task(%{{.*}}: !llvm.ptr, %{{.*}}: i64, %[[SCRATCH:.*]]: !llvm.ptr)
// CHECK: llvm.insertvalue %[[SCRATCH]]
// CHECK: memref.view {{.*}} to memref<8xf32>
// CHECK: math.exp

// CHECK: func.func private @kernel(
// CHECK: constant @kernel.task
// CHECK: call @occ_parallel

func.func @main(%x: tensor<4096x8xf32>) -> tensor<4096x8xf32> {
  %y_empty = tensor.empty() : tensor<4096x8xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<4096x8xf32>) outs(%y_empty : tensor<4096x8xf32>) -> tensor<4096x8xf32>
  return %y : tensor<4096x8xf32>
}
