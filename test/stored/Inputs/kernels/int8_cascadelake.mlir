#extern = #ml_program.extern
#map = affine_map<(d0, d1, d2) -> (d0, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 2 : i64, name = "x", shape = ["rows", 16]}], outputs = [{dtype = 6 : i64, name = "y", shape = ["rows", 40]}]}, occ.stage = {name = "linalg"}, occ.target = "cascadelake:linux", occ.weights = {file = "int8_cascadelake.weights", sha256 = "163f3bee7ac57cdd06af5907acc5966d9386d76841ce6db3b40209b7e265cd99"}} {
  func.func @main(%arg0: tensor<?x16xi8> {occ.dims = ["rows"], occ.dtype = 2 : i64, occ.name = "x"}) -> (tensor<?x40xi32> {occ.dims = ["rows"], occ.name = "y"}) {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x16xi8>
    %w = ml_program.global_load_const @w : tensor<1x4x48x4xi8> {occ.sources = ["MatMulInteger_0"]}
    %0 = call @matmul_0(%arg0, %w, %dim) {occ.sources = ["MatMulInteger_0"]} : (tensor<?x16xi8>, tensor<1x4x48x4xi8>, index) -> tensor<?x40xi32>
    return %0 : tensor<?x40xi32>
  }
  func.func private @matmul_0(%arg0: tensor<?x16xi8>, %arg1: tensor<1x4x48x4xi8>, %arg2: index) -> tensor<?x40xi32> attributes {no_inline, occ.kernel} {
    %c4 = arith.constant 4 : index
    %c0 = arith.constant 0 : index
    %c0_i32 = arith.constant 0 : i32
    %0 = tensor.empty(%arg2) : tensor<?x40xi32>
    %1 = linalg.fill ins(%c0_i32 : i32) outs(%0 : tensor<?x40xi32>) -> tensor<?x40xi32>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 : tensor<?x16xi8>) outs(%1 : tensor<?x40xi32>) {
    ^bb0(%in: i8, %out: i32):
      %3 = arith.extui %in : i8 to i32
      %4 = linalg.index 2 : index
      %5 = arith.floordivsi %4, %c4 : index
      %6 = linalg.index 1 : index
      %7 = arith.muli %5, %c4 : index
      %8 = arith.subi %4, %7 : index
      %extracted = tensor.extract %arg1[%c0, %5, %6, %8] : tensor<1x4x48x4xi8>
      %9 = arith.extsi %extracted : i8 to i32
      %10 = arith.muli %3, %9 : i32
      %11 = arith.addi %out, %10 : i32
      linalg.yield %11 : i32
    } -> tensor<?x40xi32>
    return %2 : tensor<?x40xi32>
  }
  ml_program.global private @w(#extern) : tensor<1x4x48x4xi8>
}
