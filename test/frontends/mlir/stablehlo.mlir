// A counted loop carries neither its counter nor its weight, and writes its rows in place.
// RUN: occ opt %s --passes remove-dead | filecheck %s

// CHECK: ml_program.global_load_const {{.*}} : tensor<2x2xf32>
// CHECK: scf.while {{.*}} : (index, tensor<5x2xf32>) -> (index, tensor<5x2xf32>)
// CHECK-NOT: cf.assert
// CHECK: linalg.generic {{.*}} "reduction"]} {{.*}}occ.sources = ["dot_general at line 23"]
// CHECK: tensor.insert
// CHECK: occ.update
func.func @main(%x: tensor<5x2xf32>) -> tensor<5x2xf32> {
  %weight = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %c0 = stablehlo.constant dense<0> : tensor<i32>
  %c1 = stablehlo.constant dense<1> : tensor<i32>
  %r:3 = stablehlo.while(%i = %c0, %w = %weight, %y = %x)
      : tensor<i32>, tensor<2x2xf32>, tensor<5x2xf32>
  cond {
    %c5 = stablehlo.constant dense<5> : tensor<i32>
    %more = stablehlo.compare LT, %i, %c5 : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %y, %i, %c0, sizes = [1, 2]
        : (tensor<5x2xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
    %new = stablehlo.dot_general %row, %w, contracting_dims = [1] x [0]
        : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
    %z = stablehlo.dynamic_update_slice %y, %new, %i, %c0
        : (tensor<5x2xf32>, tensor<1x2xf32>, tensor<i32>, tensor<i32>) -> tensor<5x2xf32>
    %next = stablehlo.add %i, %c1 : tensor<i32>
    stablehlo.return %next, %w, %z : tensor<i32>, tensor<2x2xf32>, tensor<5x2xf32>
  }
  return %r#2 : tensor<5x2xf32>
}
