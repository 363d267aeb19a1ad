#extern = #ml_program.extern
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d1 floordiv 20, d2 floordiv 4, d1 mod 20, d2 mod 4)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> (0, d1)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 2 : i64, name = "x", shape = ["rows", 16]}], outputs = [{dtype = 6 : i64, name = "y", shape = ["rows", 40]}]}, occ.stage = {name = "linalg"}, occ.target = "neoverse-n1:linux", occ.weights = {file = "int8_neoverse-n1.weights", sha256 = "ac296214c53745b3de11719cf60ac604165805118a3bb68c913b544c5210bd47"}} {
  func.func @main(%arg0: tensor<?x16xi8> {occ.dims = ["rows"], occ.dtype = 2 : i64, occ.name = "x"}) -> (tensor<?x40xi32> {occ.dims = ["rows"], occ.name = "y"}) {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x16xi8>
    %0 = call @map_0(%arg0, %dim) {occ.sources = ["MatMulInteger_0"]} : (tensor<?x16xi8>, index) -> tensor<?x16xi8>
    %w = ml_program.global_load_const @w : tensor<1x40xi32> {occ.sources = ["MatMulInteger_0"]}
    %w_1 = ml_program.global_load_const @w_1 : tensor<2x4x20x4xi8> {occ.sources = ["MatMulInteger_0"]}
    %1 = call @matmul_0(%0, %w_1, %w, %dim) {occ.sources = ["MatMulInteger_0"]} : (tensor<?x16xi8>, tensor<2x4x20x4xi8>, tensor<1x40xi32>, index) -> tensor<?x40xi32>
    return %1 : tensor<?x40xi32>
  }
  func.func private @map_0(%arg0: tensor<?x16xi8>, %arg1: index) -> tensor<?x16xi8> attributes {no_inline, occ.kernel} {
    %c128_i32 = arith.constant 128 : i32
    %0 = tensor.empty(%arg1) : tensor<?x16xi8>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<?x16xi8>) outs(%0 : tensor<?x16xi8>) {
    ^bb0(%in: i8, %out: i8):
      %2 = arith.extui %in : i8 to i32
      %3 = arith.subi %2, %c128_i32 : i32
      %4 = arith.trunci %3 : i32 to i8
      linalg.yield %4 : i8
    } -> tensor<?x16xi8>
    return %1 : tensor<?x16xi8>
  }
  func.func private @matmul_0(%arg0: tensor<?x16xi8>, %arg1: tensor<2x4x20x4xi8>, %arg2: tensor<1x40xi32>, %arg3: index) -> tensor<?x40xi32> attributes {no_inline, occ.kernel} {
    %c-128_i32 = arith.constant -128 : i32
    %c0_i32 = arith.constant 0 : i32
    %0 = tensor.empty(%arg3) : tensor<?x40xi32>
    %1 = linalg.fill ins(%c0_i32 : i32) outs(%0 : tensor<?x40xi32>) -> tensor<?x40xi32>
    %2 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?x16xi8>, tensor<2x4x20x4xi8>) outs(%1 : tensor<?x40xi32>) {
    ^bb0(%in: i8, %in_0: i8, %out: i32):
      %5 = arith.extsi %in : i8 to i32
      %6 = arith.extsi %in_0 : i8 to i32
      %7 = arith.muli %5, %6 : i32
      %8 = arith.addi %out, %7 : i32
      linalg.yield %8 : i32
    } -> tensor<?x40xi32>
    %3 = tensor.empty(%arg3) : tensor<?x40xi32>
    %4 = linalg.generic {indexing_maps = [#map, #map4, #map], iterator_types = ["parallel", "parallel"]} ins(%2, %arg2 : tensor<?x40xi32>, tensor<1x40xi32>) outs(%3 : tensor<?x40xi32>) {
    ^bb0(%in: i32, %in_0: i32, %out: i32):
      %5 = arith.muli %in_0, %c-128_i32 : i32
      %6 = arith.subi %in, %5 : i32
      linalg.yield %6 : i32
    } -> tensor<?x40xi32>
    return %4 : tensor<?x40xi32>
  }
  ml_program.global private @w(#extern) : tensor<1x40xi32>
  ml_program.global private @w_1(#extern) : tensor<2x4x20x4xi8>
}
