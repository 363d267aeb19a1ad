#extern = #ml_program.extern
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (0, d2 floordiv 2, d1, d2 mod 2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 2 : i64, name = "x", shape = ["rows", 16]}], outputs = [{dtype = 6 : i64, name = "y", shape = ["rows", 40]}]}, occ.stage = {name = "linalg"}, occ.target = "haswell:linux", occ.weights = {file = "int8_haswell.weights", sha256 = "c8d82272572be8c7da791a9f1bfe30c7dd2f8c1201d6d54c732feda1f48914a1"}} {
  func.func @main(%arg0: tensor<?x16xi8> {occ.dims = ["rows"], occ.dtype = 2 : i64, occ.name = "x"}) -> (tensor<?x40xi32> {occ.dims = ["rows"], occ.name = "y"}) {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x16xi8>
    %0 = call @map_0(%arg0, %dim) {occ.sources = ["MatMulInteger_0"]} : (tensor<?x16xi8>, index) -> tensor<?x16xi16>
    %w = ml_program.global_load_const @w : tensor<1x8x40x2xi8> {occ.sources = ["MatMulInteger_0"]}
    %1 = call @matmul_0(%0, %w, %dim) {occ.sources = ["MatMulInteger_0"]} : (tensor<?x16xi16>, tensor<1x8x40x2xi8>, index) -> tensor<?x40xi32>
    return %1 : tensor<?x40xi32>
  }
  func.func private @map_0(%arg0: tensor<?x16xi8>, %arg1: index) -> tensor<?x16xi16> attributes {no_inline, occ.kernel} {
    %0 = tensor.empty(%arg1) : tensor<?x16xi16>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<?x16xi8>) outs(%0 : tensor<?x16xi16>) {
    ^bb0(%in: i8, %out: i16):
      %2 = arith.extui %in : i8 to i32
      %3 = arith.trunci %2 : i32 to i16
      linalg.yield %3 : i16
    } -> tensor<?x16xi16>
    return %1 : tensor<?x16xi16>
  }
  func.func private @matmul_0(%arg0: tensor<?x16xi16>, %arg1: tensor<1x8x40x2xi8>, %arg2: index) -> tensor<?x40xi32> attributes {no_inline, occ.kernel} {
    %c0_i32 = arith.constant 0 : i32
    %0 = tensor.empty(%arg2) : tensor<?x40xi32>
    %1 = linalg.fill ins(%c0_i32 : i32) outs(%0 : tensor<?x40xi32>) -> tensor<?x40xi32>
    %2 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?x16xi16>, tensor<1x8x40x2xi8>) outs(%1 : tensor<?x40xi32>) {
    ^bb0(%in: i16, %in_0: i8, %out: i32):
      %3 = arith.extsi %in : i16 to i32
      %4 = arith.extsi %in_0 : i8 to i32
      %5 = arith.muli %3, %4 : i32
      %6 = arith.addi %out, %5 : i32
      linalg.yield %6 : i32
    } -> tensor<?x40xi32>
    return %2 : tensor<?x40xi32>
  }
  ml_program.global private @w(#extern) : tensor<1x8x40x2xi8>
}
