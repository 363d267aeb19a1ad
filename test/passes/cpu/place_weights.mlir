// Each weight becomes a view of the weight section, at an aligned offset.
// RUN: occ opt %s --target haswell --passes lower-to-buffers,place-weights \
// RUN:   > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: memref.global
// GONE-NOT: get_global

// CHECK: call @occ_weights
// CHECK: %[[SECTION:.*]] = builtin.unrealized_conversion_cast {{.*}} to memref<?xi8>
// CHECK: %[[GAIN:.*]] = memref.view %[[SECTION]][%c0{{.*}} to memref<3xf32>
// CHECK: call @loops({{.*}}, %[[GAIN]],
// CHECK: %[[BIAS:.*]] = memref.view %[[SECTION]][%c64{{.*}} to memref<3xf32>
// CHECK: call @loops_1({{.*}}, %[[BIAS]],

func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %gain = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %bias = arith.constant dense<[4.0, 5.0, 6.0]> : tensor<3xf32>
  %scaled = arith.mulf %x, %gain : tensor<3xf32>
  %y = arith.addf %scaled, %bias : tensor<3xf32>
  return %y : tensor<3xf32>
}
