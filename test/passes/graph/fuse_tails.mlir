// A map joins the product that it alone reads, but not a product that is also returned.
// RUN: occ opt %s --target haswell --passes fuse-tails | filecheck %s

// CHECK-LABEL: func.func @main
// CHECK: call @kernel(%arg0, %arg1) {occ.sources = ["linalg.matmul {{.*}}", "math.exp {{.*}}"]}
// CHECK: %[[RETURNED:.*]] = linalg.generic {{.*}} ins(%arg0, %arg2 :
// CHECK: linalg.generic {{.*}} ins(%[[RETURNED]] :

// CHECK-LABEL: func.func private @kernel
// CHECK: "reduction"
// CHECK: math.exp

func.func @main(%a: tensor<6x8xf32>, %b: tensor<8x10xf32>, %c: tensor<8x5xf32>) -> (tensor<6x10xf32>, tensor<6x5xf32>, tensor<6x5xf32>) {
  %product_start = arith.constant dense<0.0> : tensor<6x10xf32>
  %product = linalg.matmul ins(%a, %b : tensor<6x8xf32>, tensor<8x10xf32>) outs(%product_start : tensor<6x10xf32>) -> tensor<6x10xf32>
  %y = math.exp %product : tensor<6x10xf32>
  %returned_start = arith.constant dense<0.0> : tensor<6x5xf32>
  %returned = linalg.matmul ins(%a, %c : tensor<6x8xf32>, tensor<8x5xf32>) outs(%returned_start : tensor<6x5xf32>) -> tensor<6x5xf32>
  %z = arith.negf %returned : tensor<6x5xf32>
  return %y, %returned, %z : tensor<6x10xf32>, tensor<6x5xf32>, tensor<6x5xf32>
}
