// Named operations become generic ones, and sizes that must agree get one name.
// RUN: occ opt %s | filecheck %s

// CHECK: func.func @main(%{{.*}}: tensor<?x?xf32> {occ.dims = ["arg0_dim0", "arg0_dim1"]
// CHECK-SAME: tensor<?x8xf32> {occ.dims = ["arg0_dim1"]
// CHECK-NOT: cf.assert
// CHECK: linalg.generic {{.*}} "parallel", "reduction"]} {{.*}}occ.sources = ["linalg.matmul at line 16"]
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @product(%a: tensor<?x?xf32>, %b: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%rows) : tensor<?x8xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x8xf32>) -> tensor<?x8xf32>
  %y = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x8xf32>)
                     outs(%zeros : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
