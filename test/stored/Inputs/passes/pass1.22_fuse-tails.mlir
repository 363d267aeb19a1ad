#extern = #ml_program.extern
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0) -> ()>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map6 = affine_map<(d0, d1) -> (d0, 0)>
#map7 = affine_map<(d0, d1, d2) -> (0, d2, d1, 0)>
#map8 = affine_map<(d0, d1) -> (d1)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 7 : i64, name = "ids", shape = ["batch"]}], outputs = [{dtype = 1 : i64, name = "y", shape = ["batch", 4]}]}, occ.stage = {last_pass = "fuse-tails", name = "linalg", passes_run = 22 : i64}, occ.target = "x86-64:linux", occ.weights = {file = "pass1.19_fold-constants.weights", sha256 = "b922c045602c28010aade80e40c8ed5e092e9e8334f2dfbdef543128f5e7ed36"}} {
  func.func @main(%arg0: tensor<?xi64> {occ.dims = ["batch"], occ.name = "ids"}) -> (tensor<?x4xf32> {occ.dims = ["batch"], occ.name = "y"}) {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %c0_i64 = arith.constant 0 : i64
    %c12_i64 = arith.constant 12 : i64
    %c6_i64 = arith.constant 6 : i64
    %c0_i64_1 = arith.constant 0 : i64
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?xi64>
    %table = ml_program.global_load_const @table : tensor<6x8xf32> {occ.sources = ["ids"]}
    %b = ml_program.global_load_const @b : tensor<4xf32> {occ.sources = ["ids"]}
    %0 = tensor.empty() : tensor<i64>
    %1 = linalg.fill ins(%c0_i64_1 : i64) outs(%0 : tensor<i64>) -> tensor<i64>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["reduction"]} ins(%arg0 : tensor<?xi64>) outs(%1 : tensor<i64>) attrs =  {occ.sources = ["embed"], occ.unsigned} {
    ^bb0(%in: i64, %out: i64):
      %23 = arith.addi %in, %c6_i64 : i64
      %24 = arith.maxui %out, %23 : i64
      linalg.yield %24 : i64
    } -> tensor<i64>
    %extracted = tensor.extract %2[] : tensor<i64>
    %3 = arith.cmpi ult, %extracted, %c12_i64 : i64
    %4 = arith.index_cast %dim : index to i64
    %5 = arith.cmpi eq, %4, %c0_i64 : i64
    %6 = arith.ori %3, %5 : i1
    %7 = arith.subi %extracted, %c6_i64 : i64
    %8 = arith.index_cast %7 {occ.shown} : i64 to index
    %9 = arith.index_cast %c6_i64 {occ.shown} : i64 to index
    cf.assert %6, "index {} is out of range for a dimension of {}" {occ.sources = ["embed"]}
    %10 = tensor.empty(%dim) : tensor<?x8xf32>
    %11 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<?xi64>) outs(%10 : tensor<?x8xf32>) attrs =  {occ.sources = ["embed"]} {
    ^bb0(%in: i64, %out: f32):
      %23 = arith.cmpi slt, %in, %c0_i64 : i64
      %24 = arith.addi %in, %c6_i64 : i64
      %25 = arith.select %23, %24, %in : i64
      %26 = arith.index_cast %25 : i64 to index
      %27 = linalg.index 1 : index
      %extracted_2 = tensor.extract %table[%26, %27] : tensor<6x8xf32>
      linalg.yield %extracted_2 : f32
    } -> tensor<?x8xf32>
    %w = ml_program.global_load_const @w : tensor<1x8x4x1xf32> {occ.sources = ["product"]}
    %12 = call @kernel(%11, %w, %b, %dim) {occ.sources = ["product", "bias"]} : (tensor<?x8xf32>, tensor<1x8x4x1xf32>, tensor<4xf32>, index) -> tensor<?x4xf32>
    %13 = tensor.empty(%dim) : tensor<?x1xf32>
    %14 = linalg.fill ins(%cst_0 : f32) outs(%13 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%12 : tensor<?x4xf32>) outs(%14 : tensor<?x1xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %out: f32):
      %23 = arith.maximumf %out, %in : f32
      linalg.yield %23 : f32
    } -> tensor<?x1xf32>
    %16 = tensor.empty(%dim) : tensor<?x4xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map6, #map3], iterator_types = ["parallel", "parallel"]} ins(%12, %15 : tensor<?x4xf32>, tensor<?x1xf32>) outs(%16 : tensor<?x4xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %23 = arith.subf %in, %in_2 : f32
      %24 = math.exp %23 : f32
      linalg.yield %24 : f32
    } -> tensor<?x4xf32>
    %18 = tensor.empty(%dim) : tensor<?x1xf32>
    %19 = linalg.fill ins(%cst : f32) outs(%18 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %20 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%17 : tensor<?x4xf32>) outs(%19 : tensor<?x1xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %out: f32):
      %23 = arith.addf %out, %in : f32
      linalg.yield %23 : f32
    } -> tensor<?x1xf32>
    %21 = tensor.empty(%dim) : tensor<?x4xf32>
    %22 = linalg.generic {indexing_maps = [#map3, #map6, #map3], iterator_types = ["parallel", "parallel"]} ins(%17, %20 : tensor<?x4xf32>, tensor<?x1xf32>) outs(%21 : tensor<?x4xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %23 = arith.divf %in, %in_2 : f32
      linalg.yield %23 : f32
    } -> tensor<?x4xf32>
    return %22 : tensor<?x4xf32>
  }
  func.func private @kernel(%arg0: tensor<?x8xf32>, %arg1: tensor<1x8x4x1xf32>, %arg2: tensor<4xf32>, %arg3: index) -> tensor<?x4xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty(%arg3) : tensor<?x4xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x4xf32>) -> tensor<?x4xf32>
    %2 = linalg.generic {indexing_maps = [#map4, #map7, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?x8xf32>, tensor<1x8x4x1xf32>) outs(%1 : tensor<?x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %5 = arith.mulf %in, %in_0 : f32
      %6 = arith.addf %out, %5 : f32
      linalg.yield %6 : f32
    } -> tensor<?x4xf32>
    %3 = tensor.empty(%arg3) : tensor<?x4xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%2, %arg2 : tensor<?x4xf32>, tensor<4xf32>) outs(%3 : tensor<?x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %5 = arith.addf %in, %in_0 : f32
      linalg.yield %5 : f32
    } -> tensor<?x4xf32>
    return %4 : tensor<?x4xf32>
  }
  ml_program.global private @table(#extern) : tensor<6x8xf32>
  ml_program.global private @b(#extern) : tensor<4xf32>
  ml_program.global private @w(#extern) : tensor<1x8x4x1xf32>
}
