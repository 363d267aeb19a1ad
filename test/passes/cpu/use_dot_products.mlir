// Each target's instruction wants its own operand types. A change of sign is made up for by a sum.
// RUN: occ opt %s --target haswell --passes use-dot-products | filecheck %s
// RUN: occ opt %s --target cascadelake --passes use-dot-products | filecheck %s --check-prefix VNNI

// CHECK: %[[WIDENED:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<6x32xi16>)
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[WIDENED]], %arg1 :
// CHECK-NOT: linalg.generic

// VNNI: %[[UNSIGNED:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<6x32xi8>)
// VNNI: arith.subi {{.*}}, %c-128_i32
// VNNI: %[[SUMS:.*]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%arg1 :
// VNNI: arith.muli {{.*}}, %c128_i32
// VNNI: %[[PRODUCT:.*]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%[[UNSIGNED]], %arg1 :
// VNNI: linalg.generic {{.*}} ins(%[[PRODUCT]], %[[SUMS]] :
// VNNI: arith.subi

func.func @main(%a: tensor<6x32xi8>, %b: tensor<32x10xi8>) -> tensor<6x10xi32> {
  %y_start = arith.constant dense<0> : tensor<6x10xi32>
  %y = linalg.matmul ins(%a, %b : tensor<6x32xi8>, tensor<32x10xi8>) outs(%y_start : tensor<6x10xi32>) -> tensor<6x10xi32>
  return %y : tensor<6x10xi32>
}
