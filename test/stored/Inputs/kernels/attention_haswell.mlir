#extern = #ml_program.extern
#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (0, d3, d2, 0)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d2 floordiv 16, d3, d2 mod 16, 0)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "x", shape = ["batch", "length", 8]}], outputs = [{dtype = 1 : i64, name = "y", shape = ["batch", "length", 20]}]}, occ.stage = {name = "linalg"}, occ.target = "haswell:linux", occ.weights = {file = "attention_haswell.weights", sha256 = "4156ce37e315a258243fee7678c383ab090b572abc82e60900dcacb2bc407fca"}} {
  func.func @main(%arg0: tensor<?x?x8xf32> {occ.dims = ["batch", "length"], occ.name = "x"}) -> (tensor<?x?x20xf32> {occ.dims = ["batch", "length"], occ.name = "y"}) {
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x?x8xf32>
    %dim_0 = tensor.dim %arg0, %c1 : tensor<?x?x8xf32>
    %wq = ml_program.global_load_const @wq : tensor<1x8x8x1xf32> {occ.sources = ["MatMul_0"]}
    %0 = call @matmul_0(%arg0, %wq, %dim, %dim_0) {occ.sources = ["MatMul_0"]} : (tensor<?x?x8xf32>, tensor<1x8x8x1xf32>, index, index) -> tensor<?x?x8xf32>
    %wk = ml_program.global_load_const @wk : tensor<1x8x8x1xf32> {occ.sources = ["MatMul_1"]}
    %1 = call @matmul_0(%arg0, %wk, %dim, %dim_0) {occ.sources = ["MatMul_1"]} : (tensor<?x?x8xf32>, tensor<1x8x8x1xf32>, index, index) -> tensor<?x?x8xf32>
    %wv = ml_program.global_load_const @wv : tensor<1x8x24x1xf32> {occ.sources = ["MatMul_2"]}
    %2 = call @matmul_1(%arg0, %wv, %dim, %dim_0) {occ.sources = ["MatMul_2"]} : (tensor<?x?x8xf32>, tensor<1x8x24x1xf32>, index, index) -> tensor<?x?x20xf32>
    %3 = call @map_0(%1, %dim, %dim_0) {occ.sources = ["MatMul_4"]} : (tensor<?x?x8xf32>, index, index) -> tensor<?x?x8x16x1xf32>
    %4 = call @map_1(%2, %dim, %dim_0) {occ.sources = ["MatMul_6"]} : (tensor<?x?x20xf32>, index, index) -> tensor<?x1x?x24x1xf32>
    %5 = call @attention_0(%0, %3, %4, %dim, %dim_0) {occ.sources = ["MatMul_4", "Softmax_5", "MatMul_6"]} : (tensor<?x?x8xf32>, tensor<?x?x8x16x1xf32>, tensor<?x1x?x24x1xf32>, index, index) -> tensor<?x?x20xf32>
    return %5 : tensor<?x?x20xf32>
  }
  func.func private @matmul_0(%arg0: tensor<?x?x8xf32>, %arg1: tensor<1x8x8x1xf32>, %arg2: index, %arg3: index) -> tensor<?x?x8xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty(%arg2, %arg3) : tensor<?x?x8xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x?x8xf32>) -> tensor<?x?x8xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?x?x8xf32>, tensor<1x8x8x1xf32>) outs(%1 : tensor<?x?x8xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %3 = arith.mulf %in, %in_0 : f32
      %4 = arith.addf %out, %3 : f32
      linalg.yield %4 : f32
    } -> tensor<?x?x8xf32>
    return %2 : tensor<?x?x8xf32>
  }
  func.func private @matmul_1(%arg0: tensor<?x?x8xf32>, %arg1: tensor<1x8x24x1xf32>, %arg2: index, %arg3: index) -> tensor<?x?x20xf32> attributes {no_inline, occ.kernel} {
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty(%arg2, %arg3) : tensor<?x?x20xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x?x20xf32>) -> tensor<?x?x20xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%arg0 : tensor<?x?x8xf32>) outs(%1 : tensor<?x?x20xf32>) {
    ^bb0(%in: f32, %out: f32):
      %3 = linalg.index 3 : index
      %4 = linalg.index 2 : index
      %extracted = tensor.extract %arg1[%c0, %3, %4, %c0] : tensor<1x8x24x1xf32>
      %5 = arith.mulf %in, %extracted : f32
      %6 = arith.addf %out, %5 : f32
      linalg.yield %6 : f32
    } -> tensor<?x?x20xf32>
    return %2 : tensor<?x?x20xf32>
  }
  func.func private @map_0(%arg0: tensor<?x?x8xf32>, %arg1: index, %arg2: index) -> tensor<?x?x8x16x1xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %c16 = arith.constant 16 : index
    %c15 = arith.constant 15 : index
    %0 = arith.addi %arg2, %c15 : index
    %1 = arith.floordivsi %0, %c16 : index
    %2 = tensor.empty(%arg1, %1) : tensor<?x?x8x16x1xf32>
    %3 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} outs(%2 : tensor<?x?x8x16x1xf32>) {
    ^bb0(%out: f32):
      %4 = linalg.index 1 : index
      %5 = arith.muli %4, %c16 : index
      %6 = linalg.index 3 : index
      %7 = arith.addi %5, %6 : index
      %8 = arith.index_cast %7 : index to i64
      %9 = arith.index_cast %arg2 : index to i64
      %10 = arith.cmpi slt, %8, %9 : i64
      %11 = linalg.index 0 : index
      %12 = linalg.index 2 : index
      %13 = scf.if %10 -> (f32) {
        %extracted = tensor.extract %arg0[%11, %7, %12] : tensor<?x?x8xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst : f32
      }
      linalg.yield %13 : f32
    } -> tensor<?x?x8x16x1xf32>
    return %3 : tensor<?x?x8x16x1xf32>
  }
  func.func private @map_1(%arg0: tensor<?x?x20xf32>, %arg1: index, %arg2: index) -> tensor<?x1x?x24x1xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %c20_i64 = arith.constant 20 : i64
    %0 = tensor.empty(%arg1, %arg2) : tensor<?x1x?x24x1xf32>
    %1 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} outs(%0 : tensor<?x1x?x24x1xf32>) {
    ^bb0(%out: f32):
      %2 = linalg.index 3 : index
      %3 = arith.index_cast %2 : index to i64
      %4 = arith.cmpi slt, %3, %c20_i64 : i64
      %5 = linalg.index 0 : index
      %6 = linalg.index 2 : index
      %7 = scf.if %4 -> (f32) {
        %extracted = tensor.extract %arg0[%5, %6, %2] : tensor<?x?x20xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst : f32
      }
      linalg.yield %7 : f32
    } -> tensor<?x1x?x24x1xf32>
    return %1 : tensor<?x1x?x24x1xf32>
  }
  func.func private @attention_0(%arg0: tensor<?x?x8xf32>, %arg1: tensor<?x?x8x16x1xf32>, %arg2: tensor<?x1x?x24x1xf32>, %arg3: index, %arg4: index) -> tensor<?x?x20xf32> attributes {no_inline, occ.kernel} {
    %c0_i64 = arith.constant 0 : i64
    %c0 = arith.constant 0 : index
    %c23_i32 = arith.constant 23 : i32
    %cst = arith.constant 1.000000e+00 : f32
    %cst_0 = arith.constant 0.49999997 : f32
    %cst_1 = arith.constant 0.166665435 : f32
    %cst_2 = arith.constant 4.166720e-02 : f32
    %cst_3 = arith.constant 0.00836653821 : f32
    %cst_4 = arith.constant -0.693359375 : f32
    %cst_5 = arith.constant 2.12194442E-4 : f32
    %cst_6 = arith.constant 0x4B40007F : f32
    %cst_7 = arith.constant 1.44269502 : f32
    %cst_8 = arith.constant -8.800000e+01 : f32
    %cst_9 = arith.constant 0.0013882519 : f32
    %cst_10 = arith.constant 0xFF800000 : f32
    %cst_11 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty(%arg3, %arg4, %arg4) : tensor<?x?x?xf32>
    %1 = linalg.fill ins(%cst_11 : f32) outs(%0 : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map4, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?x?x8xf32>, tensor<?x?x8x16x1xf32>) outs(%1 : tensor<?x?x?xf32>) {
    ^bb0(%in: f32, %in_12: f32, %out: f32):
      %16 = arith.mulf %in, %in_12 : f32
      %17 = arith.addf %out, %16 : f32
      linalg.yield %17 : f32
    } -> tensor<?x?x?xf32>
    %3 = tensor.empty(%arg3, %arg4) : tensor<?x?x1xf32>
    %4 = linalg.fill ins(%cst_10 : f32) outs(%3 : tensor<?x?x1xf32>) -> tensor<?x?x1xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%2 : tensor<?x?x?xf32>) outs(%4 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %16 = arith.maximumf %out, %in : f32
      linalg.yield %16 : f32
    } -> tensor<?x?x1xf32>
    %6 = tensor.empty(%arg3, %arg4, %arg4) : tensor<?x?x?xf32>
    %7 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2, %5 : tensor<?x?x?xf32>, tensor<?x?x1xf32>) outs(%6 : tensor<?x?x?xf32>) {
    ^bb0(%in: f32, %in_12: f32, %out: f32):
      %16 = arith.subf %in, %in_12 : f32
      %17 = arith.maximumf %16, %cst_8 : f32
      %18 = math.fma %17, %cst_7, %cst_6 : f32
      %19 = arith.subf %18, %cst_6 : f32
      %20 = math.fma %19, %cst_4, %17 : f32
      %21 = math.fma %19, %cst_5, %20 : f32
      %22 = math.fma %cst_9, %21, %cst_3 : f32
      %23 = math.fma %22, %21, %cst_2 : f32
      %24 = math.fma %23, %21, %cst_1 : f32
      %25 = math.fma %24, %21, %cst_0 : f32
      %26 = math.fma %25, %21, %cst : f32
      %27 = math.fma %26, %21, %cst : f32
      %28 = arith.bitcast %18 : f32 to i32
      %29 = arith.shli %28, %c23_i32 : i32
      %30 = arith.bitcast %29 : i32 to f32
      %31 = arith.mulf %27, %30 : f32
      linalg.yield %31 : f32
    } -> tensor<?x?x?xf32>
    %8 = tensor.empty(%arg3, %arg4) : tensor<?x?x1xf32>
    %9 = linalg.fill ins(%cst_11 : f32) outs(%8 : tensor<?x?x1xf32>) -> tensor<?x?x1xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%7 : tensor<?x?x?xf32>) outs(%9 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %16 = arith.addf %out, %in : f32
      linalg.yield %16 : f32
    } -> tensor<?x?x1xf32>
    %11 = tensor.empty(%arg3, %arg4) : tensor<?x?x20xf32>
    %12 = linalg.fill ins(%cst_11 : f32) outs(%11 : tensor<?x?x20xf32>) -> tensor<?x?x20xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%7 : tensor<?x?x?xf32>) outs(%12 : tensor<?x?x20xf32>) {
    ^bb0(%in: f32, %out: f32):
      %16 = linalg.index 0 : index
      %17 = linalg.index 3 : index
      %18 = linalg.index 2 : index
      %extracted = tensor.extract %arg2[%16, %c0, %17, %18, %c0] : tensor<?x1x?x24x1xf32>
      %19 = arith.mulf %in, %extracted : f32
      %20 = arith.addf %out, %19 : f32
      linalg.yield %20 : f32
    } -> tensor<?x?x20xf32>
    %14 = tensor.empty(%arg3, %arg4) : tensor<?x?x20xf32>
    %15 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%13, %10 : tensor<?x?x20xf32>, tensor<?x?x1xf32>) outs(%14 : tensor<?x?x20xf32>) {
    ^bb0(%in: f32, %in_12: f32, %out: f32):
      %16 = arith.index_cast %arg4 : index to i64
      %17 = arith.cmpi slt, %c0_i64, %16 : i64
      %18 = arith.divf %in, %in_12 : f32
      %19 = arith.select %17, %18, %cst_11 : f32
      linalg.yield %19 : f32
    } -> tensor<?x?x20xf32>
    return %15 : tensor<?x?x20xf32>
  }
  ml_program.global private @wq(#extern) : tensor<1x8x8x1xf32>
  ml_program.global private @wk(#extern) : tensor<1x8x8x1xf32>
  ml_program.global private @wv(#extern) : tensor<1x8x24x1xf32>
}
