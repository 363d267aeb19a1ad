#extern = #ml_program.extern
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0) -> ()>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map5 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map7 = affine_map<(d0, d1) -> (d1)>
#map8 = affine_map<(d0, d1) -> (d0, 0)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 7 : i64, name = "ids", shape = ["batch"]}], outputs = [{dtype = 1 : i64, name = "y", shape = ["batch", 4]}]}, occ.stage = {name = "linalg", passes_run = 0 : i64}, occ.target = "x86-64:linux", occ.weights = {file = "pass1.00_import.weights", sha256 = "0086c0adfd4b04bb718847b95f92aacf1556b8bc46c69b683bd9425139e1fadb"}} {
  func.func @main(%arg0: tensor<?xi64> {occ.dims = ["batch"], occ.name = "ids"}) -> (tensor<?x4xf32> {occ.dims = ["batch"], occ.name = "y"}) {
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c0_i64 = arith.constant 0 : i64
    %c12_i64 = arith.constant 12 : i64
    %c6_i64 = arith.constant 6 : i64
    %c0_i64_1 = arith.constant 0 : i64
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?xi64>
    %table = ml_program.global_load_const @table : tensor<6x8xf32> {occ.sources = ["ids"]}
    %w = ml_program.global_load_const @w : tensor<8x4xf32> {occ.sources = ["ids"]}
    %b = ml_program.global_load_const @b : tensor<4xf32> {occ.sources = ["ids"]}
    %0 = tensor.empty() : tensor<i64>
    %1 = linalg.fill ins(%c0_i64_1 : i64) outs(%0 : tensor<i64>) -> tensor<i64>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["reduction"]} ins(%arg0 : tensor<?xi64>) outs(%1 : tensor<i64>) attrs =  {occ.sources = ["embed"], occ.unsigned} {
    ^bb0(%in: i64, %out: i64):
      %27 = arith.addi %in, %c6_i64 : i64
      %28 = arith.maxui %out, %27 : i64
      linalg.yield %28 : i64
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
      %27 = arith.cmpi slt, %in, %c0_i64 : i64
      %28 = arith.addi %in, %c6_i64 : i64
      %29 = arith.select %27, %28, %in : i64
      %30 = arith.index_cast %29 : i64 to index
      %31 = linalg.index 1 : index
      %extracted_2 = tensor.extract %table[%30, %31] : tensor<6x8xf32>
      linalg.yield %extracted_2 : f32
    } -> tensor<?x8xf32>
    %12 = tensor.empty(%dim) : tensor<?x4xf32>
    %13 = linalg.fill ins(%cst_0 : f32) outs(%12 : tensor<?x4xf32>) -> tensor<?x4xf32>
    %14 = linalg.generic {indexing_maps = [#map4, #map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%11, %w : tensor<?x8xf32>, tensor<8x4xf32>) outs(%13 : tensor<?x4xf32>) attrs =  {occ.sources = ["product"]} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %27 = arith.mulf %in, %in_2 : f32
      %28 = arith.addf %out, %27 : f32
      linalg.yield %28 : f32
    } -> tensor<?x4xf32>
    %15 = tensor.empty(%dim) : tensor<?x4xf32>
    %16 = linalg.generic {indexing_maps = [#map3, #map7, #map3], iterator_types = ["parallel", "parallel"]} ins(%14, %b : tensor<?x4xf32>, tensor<4xf32>) outs(%15 : tensor<?x4xf32>) attrs =  {occ.sources = ["bias"]} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %27 = arith.addf %in, %in_2 : f32
      linalg.yield %27 : f32
    } -> tensor<?x4xf32>
    %17 = tensor.empty(%dim) : tensor<?x1xf32>
    %18 = linalg.fill ins(%cst : f32) outs(%17 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %19 = linalg.generic {indexing_maps = [#map4, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%16 : tensor<?x4xf32>) outs(%18 : tensor<?x1xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %out: f32):
      %27 = arith.maximumf %out, %in : f32
      linalg.yield %27 : f32
    } -> tensor<?x1xf32>
    %20 = tensor.empty(%dim) : tensor<?x4xf32>
    %21 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%16, %19 : tensor<?x4xf32>, tensor<?x1xf32>) outs(%20 : tensor<?x4xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %27 = arith.subf %in, %in_2 : f32
      %28 = math.exp %27 : f32
      linalg.yield %28 : f32
    } -> tensor<?x4xf32>
    %22 = tensor.empty(%dim) : tensor<?x1xf32>
    %23 = linalg.fill ins(%cst_0 : f32) outs(%22 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %24 = linalg.generic {indexing_maps = [#map4, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%21 : tensor<?x4xf32>) outs(%23 : tensor<?x1xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %out: f32):
      %27 = arith.addf %out, %in : f32
      linalg.yield %27 : f32
    } -> tensor<?x1xf32>
    %25 = tensor.empty(%dim) : tensor<?x4xf32>
    %26 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%21, %24 : tensor<?x4xf32>, tensor<?x1xf32>) outs(%25 : tensor<?x4xf32>) attrs =  {occ.sources = ["softmax"]} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %27 = arith.divf %in, %in_2 : f32
      linalg.yield %27 : f32
    } -> tensor<?x4xf32>
    return %26 : tensor<?x4xf32>
  }
  ml_program.global private @table(#extern) : tensor<6x8xf32>
  ml_program.global private @w(#extern) : tensor<8x4xf32>
  ml_program.global private @b(#extern) : tensor<4xf32>
}
