// Shape arithmetic in int32 is worked out at compile time, so the only check is that it fits.
// RUN: occ opt %s --passes remove-dead | filecheck %s
// RUN: occ opt %s --dim arg0_dim0=5 | filecheck %s --check-prefix FIXED

// CHECK: func.func @main
// CHECK-NOT: occ.size
// CHECK: cf.assert {{.*}}does not fit in the model's int32
// CHECK-NOT: occ.size
// CHECK-NOT: cf.assert
// CHECK: math.erf
// FIXED: func.func @main(%{{.*}}: tensor<5x3xf32> {{.*}}) -> (tensor<15xf32>
func.func @main(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %c3 = stablehlo.constant dense<3> : tensor<i32>
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
  %count = stablehlo.multiply %rows, %c3 : tensor<i32>
  %shape = stablehlo.reshape %count : (tensor<i32>) -> tensor<1xi32>
  %flat = stablehlo.dynamic_reshape %x, %shape : (tensor<?x3xf32>, tensor<1xi32>) -> tensor<?xf32>
  %y = chlo.erf %flat : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}
