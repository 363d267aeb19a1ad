// Each kernel gets a whole schedule, in the target's terms. A field that is given is kept.
// RUN: occ opt %s --target haswell --passes choose-schedules | filecheck %s
// RUN: occ opt %s --target skylake-avx512 --passes choose-schedules | filecheck %s --check-prefix WIDE

// CHECK: occ.schedule = {{.*}}instruction = "fma", kind = "contraction", {{.*}}tile = [6, 16]
// CHECK: occ.schedule = {accumulators = 3 : i64, kind = "row"}
// CHECK: occ.schedule = {kind = "map", {{.*}}vectors = 4

// WIDE: occ.schedule = {{.*}}kind = "contraction", {{.*}}tile = [6, 64]

func.func @main(%a: tensor<96x32xf32>, %b: tensor<32x128xf32>) -> (tensor<96xf32>, tensor<32x128xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<96x128xf32>
  %product = linalg.matmul ins(%a, %b : tensor<96x32xf32>, tensor<32x128xf32>)
    outs(%zeros : tensor<96x128xf32>) -> tensor<96x128xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<96xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<96xf32>) -> tensor<96xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%product : tensor<96x128xf32>) outs(%start : tensor<96xf32>)
    attrs = {occ.schedule = {accumulators = 3}} {
  ^bb0(%x: f32, %sum: f32):
    %next = arith.addf %sum, %x : f32
    linalg.yield %next : f32
  } -> tensor<96xf32>
  %negated = arith.negf %b : tensor<32x128xf32>
  return %sums, %negated : tensor<96xf32>, tensor<32x128xf32>
}
