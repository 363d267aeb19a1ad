#extern = #ml_program.extern
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0) -> ()>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map5 = affine_map<(d0, d1, d2) -> (0, d2, d1, 0)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map7 = affine_map<(d0, d1) -> (d1)>
#map8 = affine_map<(d0, d1) -> (d0, 0)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 7 : i64, name = "ids", shape = ["batch"]}], outputs = [{dtype = 1 : i64, name = "y", shape = ["batch", 4]}]}, occ.stage = {name = "linalg"}, occ.target = "x86-64:linux", occ.weights = {file = "step1_linalg.weights", sha256 = "b922c045602c28010aade80e40c8ed5e092e9e8334f2dfbdef543128f5e7ed36"}} {
  func.func @main(%arg0: tensor<?xi64> {occ.dims = ["batch"], occ.name = "ids"}) -> (tensor<?x4xf32> {occ.dims = ["batch"], occ.name = "y"}) {
    %c6_i64 = arith.constant 6 : i64
    %c0_i64 = arith.constant 0 : i64
    %c12_i64 = arith.constant 12 : i64
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?xi64>
    %table = ml_program.global_load_const @table : tensor<6x8xf32> {occ.sources = ["ids"]}
    %b = ml_program.global_load_const @b : tensor<4xf32> {occ.sources = ["ids"]}
    %0 = call @reduction_0(%arg0, %dim) {occ.sources = ["embed"]} : (tensor<?xi64>, index) -> tensor<i64>
    %extracted = tensor.extract %0[] : tensor<i64>
    %1 = arith.cmpi ult, %extracted, %c12_i64 : i64
    %2 = arith.index_cast %dim : index to i64
    %3 = arith.cmpi eq, %2, %c0_i64 : i64
    %4 = arith.ori %1, %3 : i1
    %5 = arith.subi %extracted, %c6_i64 : i64
    %6 = arith.index_cast %5 {occ.shown} : i64 to index
    %7 = arith.index_cast %c6_i64 {occ.shown} : i64 to index
    cf.assert %4, "index {} is out of range for a dimension of {}" {occ.sources = ["embed"]}
    %8 = call @map_0(%arg0, %table, %dim) {occ.sources = ["embed"]} : (tensor<?xi64>, tensor<6x8xf32>, index) -> tensor<?x8xf32>
    %w = ml_program.global_load_const @w : tensor<1x8x4x1xf32> {occ.sources = ["product"]}
    %9 = call @matmul_0(%8, %w, %b, %dim) {occ.sources = ["product", "bias"]} : (tensor<?x8xf32>, tensor<1x8x4x1xf32>, tensor<4xf32>, index) -> tensor<?x4xf32>
    %10 = call @rows_0(%9, %dim) {occ.sources = ["softmax"]} : (tensor<?x4xf32>, index) -> tensor<?x4xf32>
    return %10 : tensor<?x4xf32>
  }
  func.func private @reduction_0(%arg0: tensor<?xi64>, %arg1: index) -> tensor<i64> attributes {no_inline, occ.kernel} {
    %c6_i64 = arith.constant 6 : i64
    %c0_i64 = arith.constant 0 : i64
    %0 = tensor.empty() : tensor<i64>
    %1 = linalg.fill ins(%c0_i64 : i64) outs(%0 : tensor<i64>) -> tensor<i64>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["reduction"]} ins(%arg0 : tensor<?xi64>) outs(%1 : tensor<i64>) attrs =  {occ.unsigned} {
    ^bb0(%in: i64, %out: i64):
      %3 = arith.addi %in, %c6_i64 : i64
      %4 = arith.maxui %out, %3 : i64
      linalg.yield %4 : i64
    } -> tensor<i64>
    return %2 : tensor<i64>
  }
  func.func private @map_0(%arg0: tensor<?xi64>, %arg1: tensor<6x8xf32>, %arg2: index) -> tensor<?x8xf32> attributes {no_inline, occ.kernel} {
    %c6_i64 = arith.constant 6 : i64
    %c0_i64 = arith.constant 0 : i64
    %0 = tensor.empty(%arg2) : tensor<?x8xf32>
    %1 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<?xi64>) outs(%0 : tensor<?x8xf32>) {
    ^bb0(%in: i64, %out: f32):
      %2 = arith.cmpi slt, %in, %c0_i64 : i64
      %3 = arith.addi %in, %c6_i64 : i64
      %4 = arith.select %2, %3, %in : i64
      %5 = arith.index_cast %4 : i64 to index
      %6 = linalg.index 1 : index
      %extracted = tensor.extract %arg1[%5, %6] : tensor<6x8xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x8xf32>
    return %1 : tensor<?x8xf32>
  }
  func.func private @matmul_0(%arg0: tensor<?x8xf32>, %arg1: tensor<1x8x4x1xf32>, %arg2: tensor<4xf32>, %arg3: index) -> tensor<?x4xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty(%arg3) : tensor<?x4xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x4xf32>) -> tensor<?x4xf32>
    %2 = linalg.generic {indexing_maps = [#map4, #map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?x8xf32>, tensor<1x8x4x1xf32>) outs(%1 : tensor<?x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %5 = arith.mulf %in, %in_0 : f32
      %6 = arith.addf %out, %5 : f32
      linalg.yield %6 : f32
    } -> tensor<?x4xf32>
    %3 = tensor.empty(%arg3) : tensor<?x4xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map7, #map3], iterator_types = ["parallel", "parallel"]} ins(%2, %arg2 : tensor<?x4xf32>, tensor<4xf32>) outs(%3 : tensor<?x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %5 = arith.addf %in, %in_0 : f32
      linalg.yield %5 : f32
    } -> tensor<?x4xf32>
    return %4 : tensor<?x4xf32>
  }
  func.func private @rows_0(%arg0: tensor<?x4xf32>, %arg1: index) -> tensor<?x4xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %0 = tensor.empty(%arg1) : tensor<?x1xf32>
    %1 = linalg.fill ins(%cst_0 : f32) outs(%0 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %2 = linalg.generic {indexing_maps = [#map4, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 : tensor<?x4xf32>) outs(%1 : tensor<?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %10 = arith.maximumf %out, %in : f32
      linalg.yield %10 : f32
    } -> tensor<?x1xf32>
    %3 = tensor.empty(%arg1) : tensor<?x4xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg0, %2 : tensor<?x4xf32>, tensor<?x1xf32>) outs(%3 : tensor<?x4xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %10 = arith.subf %in, %in_1 : f32
      %11 = math.exp %10 : f32
      linalg.yield %11 : f32
    } -> tensor<?x4xf32>
    %5 = tensor.empty(%arg1) : tensor<?x1xf32>
    %6 = linalg.fill ins(%cst : f32) outs(%5 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %7 = linalg.generic {indexing_maps = [#map4, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%4 : tensor<?x4xf32>) outs(%6 : tensor<?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %10 = arith.addf %out, %in : f32
      linalg.yield %10 : f32
    } -> tensor<?x1xf32>
    %8 = tensor.empty(%arg1) : tensor<?x4xf32>
    %9 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%4, %7 : tensor<?x4xf32>, tensor<?x1xf32>) outs(%8 : tensor<?x4xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %10 = arith.divf %in, %in_1 : f32
      linalg.yield %10 : f32
    } -> tensor<?x4xf32>
    return %9 : tensor<?x4xf32>
  }
  ml_program.global private @table(#extern) : tensor<6x8xf32>
  ml_program.global private @b(#extern) : tensor<4xf32>
  ml_program.global private @w(#extern) : tensor<1x8x4x1xf32>
}
