// Keys that only grow are stored in blocks of 64 positions, and a step stores only the new ones.
// RUN: occ opt %s --state result1=arg2 --passes fold-views,lay-out-state | filecheck %s
// RUN: occ opt %s --state result1=arg2 --precision f16 --passes fold-views,lay-out-state \
// RUN:   | filecheck %s --check-prefix HALF

// CHECK: func.func @main({{.*}}%arg2: tensor<?x16x64xf32> {{.*}}%arg3: tensor<?x0xi8>
// CHECK: %[[LONGER:.*]] = linalg.generic {{.*}}occ.role = "extend"
// CHECK: %[[KEYS:.*]] = scf.for {{.*}} iter_args(%{{.*}} = %[[LONGER]])
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0, %[[KEYS]] :
// CHECK: return %{{.*}}, %[[KEYS]], %{{.*}} :

// HALF: func.func @main({{.*}}%arg2: tensor<?x16x64xi16>

func.func @main(%q: tensor<4x16xf32>, %k: tensor<4x16xf32>, %past: tensor<?x16xf32>)
    -> (tensor<4x?xf32>, tensor<?x16xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %keys = tensor.concat dim(0) %past, %k : (tensor<?x16xf32>, tensor<4x16xf32>) -> tensor<?x16xf32>
  %count = tensor.dim %keys, %c0 : tensor<?x16xf32>
  %room = tensor.empty(%count) : tensor<16x?xf32>
  %turned = linalg.transpose ins(%keys : tensor<?x16xf32>) outs(%room : tensor<16x?xf32>) permutation = [1, 0]
  %empty = tensor.empty(%count) : tensor<4x?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x?xf32>) -> tensor<4x?xf32>
  %scores = linalg.matmul ins(%q, %turned : tensor<4x16xf32>, tensor<16x?xf32>) outs(%start : tensor<4x?xf32>) -> tensor<4x?xf32>
  return %scores, %keys : tensor<4x?xf32>, tensor<?x16xf32>
}
