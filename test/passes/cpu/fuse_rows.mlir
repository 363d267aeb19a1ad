// A softmax spelt out by hand becomes one kernel.
// RUN: occ opt %s --target haswell --passes fuse-rows | filecheck %s

// CHECK-LABEL: func.func @main
// CHECK-NOT: linalg.generic
// CHECK: %[[Y:.*]] = call @kernel(%arg0)
// CHECK-NEXT: return %[[Y]]

// CHECK-LABEL: func.func private @kernel
// CHECK: arith.maximumf
// CHECK: math.exp
// CHECK: arith.addf
// CHECK: arith.divf

func.func @main(%x: tensor<32x50xf32>) -> tensor<32x50xf32> {
  %y_empty = tensor.empty() : tensor<32x50xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<32x50xf32>) outs(%y_empty : tensor<32x50xf32>) -> tensor<32x50xf32>
  return %y : tensor<32x50xf32>
}
