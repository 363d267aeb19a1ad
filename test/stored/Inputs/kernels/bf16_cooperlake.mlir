#extern = #ml_program.extern
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "bf16", occ.signature = {inputs = [{dtype = 1 : i64, name = "x", shape = ["rows", 16]}], outputs = [{dtype = 1 : i64, name = "y", shape = ["rows", 40]}]}, occ.stage = {name = "linalg"}, occ.target = "cooperlake:linux", occ.weights = {file = "bf16_cooperlake.weights", sha256 = "212d32bb44c739672925202b293e39ef9d45e4637dee5f39900f0f12c71df255"}} {
  func.func @main(%arg0: tensor<?x16xf32> {occ.dims = ["rows"], occ.name = "x"}) -> (tensor<?x40xf32> {occ.dims = ["rows"], occ.name = "y"}) {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x16xf32>
    %0 = call @map_0(%arg0, %dim) {occ.sources = ["MatMul_0"]} : (tensor<?x16xf32>, index) -> tensor<?x16xi16>
    %w = ml_program.global_load_const @w : tensor<1x8x48x2xi16> {occ.sources = ["MatMul_0"]}
    %1 = call @matmul_0(%0, %w, %dim) {occ.sources = ["MatMul_0"]} : (tensor<?x16xi16>, tensor<1x8x48x2xi16>, index) -> tensor<?x40xf32>
    return %1 : tensor<?x40xf32>
  }
  func.func private @map_0(%arg0: tensor<?x16xf32>, %arg1: index) -> tensor<?x16xi16> attributes {no_inline, occ.kernel} {
    %c4194304_i32 = arith.constant 4194304 : i32
    %c32767_i32 = arith.constant 32767 : i32
    %c1_i32 = arith.constant 1 : i32
    %c16_i32 = arith.constant 16 : i32
    %0 = tensor.empty(%arg1) : tensor<?x16xi16>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<?x16xf32>) outs(%0 : tensor<?x16xi16>) attrs =  {occ.unsigned} {
    ^bb0(%in: f32, %out: i16):
      %2 = arith.cmpf oeq, %in, %in : f32
      %3 = arith.bitcast %in : f32 to i32
      %4 = arith.shrui %3, %c16_i32 : i32
      %5 = arith.andi %4, %c1_i32 : i32
      %6 = arith.addi %5, %c32767_i32 : i32
      %7 = arith.addi %3, %6 : i32
      %8 = arith.ori %3, %c4194304_i32 : i32
      %9 = arith.select %2, %7, %8 : i32
      %10 = arith.shrui %9, %c16_i32 : i32
      %11 = arith.trunci %10 : i32 to i16
      linalg.yield %11 : i16
    } -> tensor<?x16xi16>
    return %1 : tensor<?x16xi16>
  }
  func.func private @matmul_0(%arg0: tensor<?x16xi16>, %arg1: tensor<1x8x48x2xi16>, %arg2: index) -> tensor<?x40xf32> attributes {no_inline, occ.kernel} {
    %c2 = arith.constant 2 : index
    %c0 = arith.constant 0 : index
    %c16_i32 = arith.constant 16 : i32
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty(%arg2) : tensor<?x40xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x40xf32>) -> tensor<?x40xf32>
    %2 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 : tensor<?x16xi16>) outs(%1 : tensor<?x40xf32>) {
    ^bb0(%in: i16, %out: f32):
      %3 = arith.extui %in : i16 to i32
      %4 = arith.shli %3, %c16_i32 : i32
      %5 = arith.bitcast %4 : i32 to f32
      %6 = linalg.index 2 : index
      %7 = arith.floordivsi %6, %c2 : index
      %8 = linalg.index 1 : index
      %9 = arith.muli %7, %c2 : index
      %10 = arith.subi %6, %9 : index
      %extracted = tensor.extract %arg1[%c0, %7, %8, %10] : tensor<1x8x48x2xi16>
      %11 = arith.extui %extracted : i16 to i32
      %12 = arith.shli %11, %c16_i32 : i32
      %13 = arith.bitcast %12 : i32 to f32
      %14 = arith.mulf %5, %13 : f32
      %15 = arith.addf %out, %14 : f32
      linalg.yield %15 : f32
    } -> tensor<?x40xf32>
    return %2 : tensor<?x40xf32>
  }
  ml_program.global private @w(#extern) : tensor<1x8x48x2xi16>
}
