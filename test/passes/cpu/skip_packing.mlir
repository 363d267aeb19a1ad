// Up to four rows read a transposed operand where it is. More rows pack it first.
// RUN: occ opt %s --target haswell --passes pack-operands,skip-packing | filecheck %s

// CHECK: scf.if
// CHECK-NOT: "pack"
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%arg0, %arg1 :
// CHECK: } else {
// CHECK: %[[PANELS:.*]] = linalg.generic {{.*}}"pack"
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%arg0, %[[PANELS]] :

#left = affine_map<(m, n, k) -> (m, k)>
#right = affine_map<(m, n, k) -> (n, k)>
#result = affine_map<(m, n, k) -> (m, n)>

func.func @main(%a: tensor<?x64xf32>, %b: tensor<96x64xf32>) -> tensor<?x96xf32> {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %first : tensor<?x64xf32>
  %empty = tensor.empty(%rows) : tensor<?x96xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x96xf32>) -> tensor<?x96xf32>
  %y = linalg.matmul indexing_maps = [#left, #right, #result]
    ins(%a, %b : tensor<?x64xf32>, tensor<96x64xf32>) outs(%start : tensor<?x96xf32>) -> tensor<?x96xf32>
  return %y : tensor<?x96xf32>
}
