// MHLO is read as StableHLO, whose lists of numbers are arrays rather than tensors.
// RUN: occ opt %s --entry second | filecheck %s

// CHECK: affine_map<(d0, d1) -> (d1, d0)>
// CHECK: linalg.generic {{.*}}occ.sources = ["transpose at line 14"]
// CHECK: arith.maximumf
module attributes {mhlo.num_replicas = 1 : i32} {
  func.func @first(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = mhlo.negate %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }

  func.func @second(%x: tensor<2x3xf32>, %y: tensor<3x2xf32>) -> tensor<3x2xf32> {
    %t = "mhlo.transpose"(%x) {permutation = dense<[1, 0]> : tensor<2xi64>}
        : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %z = mhlo.maximum %t, %y : tensor<3x2xf32>
    return %z : tensor<3x2xf32>
  }
}
