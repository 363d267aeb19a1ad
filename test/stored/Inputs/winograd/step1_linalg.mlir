#extern = #ml_program.extern
#map = affine_map<(d0, d1, d2, d3) -> (d0, d3, d1, d2)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map2 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 1, d3 * 4 + 1, d4)>
#map3 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 3, d3 * 4 + 1, d4)>
#map4 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 1, d3 * 4 + 3, d4)>
#map5 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 3, d3 * 4 + 3, d4)>
#map6 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 1, d3 * 4 + 2, d4)>
#map7 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 3, d3 * 4 + 2, d4)>
#map8 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 1, d3 * 4, d4)>
#map9 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 3, d3 * 4, d4)>
#map10 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 2, d3 * 4 + 1, d4)>
#map11 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4, d3 * 4 + 1, d4)>
#map12 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 2, d3 * 4 + 3, d4)>
#map13 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4, d3 * 4 + 3, d4)>
#map14 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 2, d3 * 4 + 2, d4)>
#map15 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4, d3 * 4 + 2, d4)>
#map16 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4 + 2, d3 * 4, d4)>
#map17 = affine_map<(d0, d1, d2, d3, d4) -> (0, d2 * 4, d3 * 4, d4)>
#map18 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map19 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3, d5)>
#map20 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d4 floordiv 8, d5, d4 mod 8, 0)>
#map21 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3, d4)>
#map22 = affine_map<(d0, d1, d2, d3) -> (0, 0, d1 floordiv 4, d2 floordiv 4, d3)>
#map23 = affine_map<(d0, d1, d2, d3) -> (1, 0, d1 floordiv 4, d2 floordiv 4, d3)>
#map24 = affine_map<(d0, d1, d2, d3) -> (2, 0, d1 floordiv 4, d2 floordiv 4, d3)>
#map25 = affine_map<(d0, d1, d2, d3) -> (3, 0, d1 floordiv 4, d2 floordiv 4, d3)>
#map26 = affine_map<(d0, d1, d2, d3) -> (4, 0, d1 floordiv 4, d2 floordiv 4, d3)>
#map27 = affine_map<(d0, d1, d2, d3) -> (0, 1, d1 floordiv 4, d2 floordiv 4, d3)>
#map28 = affine_map<(d0, d1, d2, d3) -> (1, 1, d1 floordiv 4, d2 floordiv 4, d3)>
#map29 = affine_map<(d0, d1, d2, d3) -> (2, 1, d1 floordiv 4, d2 floordiv 4, d3)>
#map30 = affine_map<(d0, d1, d2, d3) -> (3, 1, d1 floordiv 4, d2 floordiv 4, d3)>
#map31 = affine_map<(d0, d1, d2, d3) -> (4, 1, d1 floordiv 4, d2 floordiv 4, d3)>
#map32 = affine_map<(d0, d1, d2, d3) -> (0, 2, d1 floordiv 4, d2 floordiv 4, d3)>
#map33 = affine_map<(d0, d1, d2, d3) -> (1, 2, d1 floordiv 4, d2 floordiv 4, d3)>
#map34 = affine_map<(d0, d1, d2, d3) -> (2, 2, d1 floordiv 4, d2 floordiv 4, d3)>
#map35 = affine_map<(d0, d1, d2, d3) -> (3, 2, d1 floordiv 4, d2 floordiv 4, d3)>
#map36 = affine_map<(d0, d1, d2, d3) -> (4, 2, d1 floordiv 4, d2 floordiv 4, d3)>
#map37 = affine_map<(d0, d1, d2, d3) -> (0, 3, d1 floordiv 4, d2 floordiv 4, d3)>
#map38 = affine_map<(d0, d1, d2, d3) -> (1, 3, d1 floordiv 4, d2 floordiv 4, d3)>
#map39 = affine_map<(d0, d1, d2, d3) -> (2, 3, d1 floordiv 4, d2 floordiv 4, d3)>
#map40 = affine_map<(d0, d1, d2, d3) -> (3, 3, d1 floordiv 4, d2 floordiv 4, d3)>
#map41 = affine_map<(d0, d1, d2, d3) -> (4, 3, d1 floordiv 4, d2 floordiv 4, d3)>
#map42 = affine_map<(d0, d1, d2, d3) -> (0, 4, d1 floordiv 4, d2 floordiv 4, d3)>
#map43 = affine_map<(d0, d1, d2, d3) -> (1, 4, d1 floordiv 4, d2 floordiv 4, d3)>
#map44 = affine_map<(d0, d1, d2, d3) -> (2, 4, d1 floordiv 4, d2 floordiv 4, d3)>
#map45 = affine_map<(d0, d1, d2, d3) -> (3, 4, d1 floordiv 4, d2 floordiv 4, d3)>
#map46 = affine_map<(d0, d1, d2, d3) -> (4, 4, d1 floordiv 4, d2 floordiv 4, d3)>
#map47 = affine_map<(d0, d1, d2, d3) -> (0, 5, d1 floordiv 4, d2 floordiv 4, d3)>
#map48 = affine_map<(d0, d1, d2, d3) -> (1, 5, d1 floordiv 4, d2 floordiv 4, d3)>
#map49 = affine_map<(d0, d1, d2, d3) -> (2, 5, d1 floordiv 4, d2 floordiv 4, d3)>
#map50 = affine_map<(d0, d1, d2, d3) -> (3, 5, d1 floordiv 4, d2 floordiv 4, d3)>
#map51 = affine_map<(d0, d1, d2, d3) -> (4, 5, d1 floordiv 4, d2 floordiv 4, d3)>
#map52 = affine_map<(d0, d1, d2, d3) -> (5, 0, d1 floordiv 4, d2 floordiv 4, d3)>
#map53 = affine_map<(d0, d1, d2, d3) -> (5, 1, d1 floordiv 4, d2 floordiv 4, d3)>
#map54 = affine_map<(d0, d1, d2, d3) -> (5, 2, d1 floordiv 4, d2 floordiv 4, d3)>
#map55 = affine_map<(d0, d1, d2, d3) -> (5, 3, d1 floordiv 4, d2 floordiv 4, d3)>
#map56 = affine_map<(d0, d1, d2, d3) -> (5, 4, d1 floordiv 4, d2 floordiv 4, d3)>
#map57 = affine_map<(d0, d1, d2, d3) -> (5, 5, d1 floordiv 4, d2 floordiv 4, d3)>
#map58 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d4, d5, d1)>
#map59 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>
#map60 = affine_map<(d0, d1) -> (d0, d1, 0, 0)>
#map61 = affine_map<(d0, d1) -> (d0, d1)>
module attributes {occ.dump_version = 1 : i64, occ.kernels = 0 : i64, occ.pipeline = {name = "default"}, occ.precision = "f32", occ.signature = {inputs = [{dtype = 1 : i64, name = "x", shape = [1, 16, 16, 16]}], outputs = [{dtype = 1 : i64, name = "y", shape = [1, 16]}]}, occ.stage = {name = "linalg"}, occ.target = "x86-64:linux", occ.weights = {file = "step1_linalg.weights", sha256 = "a51cd3e794ba5ca3b47af4ad3e29f415d7d8f315e7d689b3f6a0d6652b02f93b"}} {
  func.func @main(%arg0: tensor<1x16x16x16xf32> {occ.name = "x"}) -> (tensor<1x16xf32> {occ.name = "y"}) {
    %0 = call @map_0(%arg0) {occ.sources = ["conv"]} : (tensor<1x16x16x16xf32>) -> tensor<1x16x16x16xf32>
    %1 = call @map_1(%0) {occ.sources = ["conv"]} : (tensor<1x16x16x16xf32>) -> tensor<6x6x4x4x16xf32>
    %w = ml_program.global_load_const @w : tensor<6x6x2x16x8x1xf32> {occ.sources = ["conv"]}
    %2 = call @matmul_0(%1, %w) {occ.sources = ["conv"]} : (tensor<6x6x4x4x16xf32>, tensor<6x6x2x16x8x1xf32>) -> tensor<6x6x4x4x16xf32>
    %3 = call @map_2(%2) {occ.sources = ["conv", "relu"]} : (tensor<6x6x4x4x16xf32>) -> tensor<1x16x16x16xf32>
    %4 = call @reduction_0(%3) {occ.sources = ["pool"]} : (tensor<1x16x16x16xf32>) -> tensor<1x16x1x1xf32>
    %5 = call @map_3(%4) {occ.sources = ["pool", "flatten"]} : (tensor<1x16x1x1xf32>) -> tensor<1x16xf32>
    return %5 : tensor<1x16xf32>
  }
  func.func private @map_0(%arg0: tensor<1x16x16x16xf32>) -> tensor<1x16x16x16xf32> attributes {no_inline, occ.kernel} {
    %0 = tensor.empty() : tensor<1x16x16x16xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x16x16x16xf32>) outs(%0 : tensor<1x16x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x16x16x16xf32>
    return %1 : tensor<1x16x16x16xf32>
  }
  func.func private @map_1(%arg0: tensor<1x16x16x16xf32>) -> tensor<6x6x4x4x16xf32> attributes {no_inline, occ.kernel} {
    %c16_i64 = arith.constant 16 : i64
    %c4_i64 = arith.constant 4 : i64
    %cst = arith.constant -0.5859375 : f32
    %cst_0 = arith.constant 1.500000e+00 : f32
    %cst_1 = arith.constant -3.906250e-01 : f32
    %c3_i64 = arith.constant 3 : i64
    %c2_i64 = arith.constant 2 : i64
    %cst_2 = arith.constant -1.406250e+00 : f32
    %cst_3 = arith.constant 6.250000e-01 : f32
    %c2 = arith.constant 2 : index
    %cst_4 = arith.constant -2.250000e+00 : f32
    %c1_i64 = arith.constant 1 : i64
    %c3 = arith.constant 3 : index
    %cst_5 = arith.constant 0.87890625 : f32
    %cst_6 = arith.constant 0.000000e+00 : f32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %cst_7 = arith.constant -2.640625 : f32
    %c0_i64 = arith.constant 0 : i64
    %0 = tensor.empty() : tensor<6x6x4x4x16xf32>
    %1 = linalg.generic {indexing_maps = [#map2, #map3, #map4, #map5, #map6, #map7, #map8, #map9, #map10, #map11, #map12, #map13, #map14, #map15, #map16, #map17, #map18], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0 : tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>, tensor<1x16x16x16xf32>) outs(%0 : tensor<6x6x4x4x16xf32>) {
    ^bb0(%in: f32, %in_8: f32, %in_9: f32, %in_10: f32, %in_11: f32, %in_12: f32, %in_13: f32, %in_14: f32, %in_15: f32, %in_16: f32, %in_17: f32, %in_18: f32, %in_19: f32, %in_20: f32, %in_21: f32, %in_22: f32, %out: f32):
      %2 = linalg.index 0 : index
      %3 = arith.index_cast %2 : index to i64
      %4 = arith.cmpi eq, %3, %c0_i64 : i64
      %5 = linalg.index 1 : index
      %6 = arith.index_cast %5 : index to i64
      %7 = arith.cmpi eq, %6, %c0_i64 : i64
      %8 = linalg.index 2 : index
      %9 = arith.muli %8, %c4 : index
      %10 = arith.subi %9, %c1 : index
      %11 = arith.index_cast %10 : index to i64
      %12 = arith.cmpi sle, %c0_i64, %11 : i64
      %13 = linalg.index 3 : index
      %14 = linalg.index 4 : index
      %15 = scf.if %12 -> (f32) {
        %260 = arith.muli %13, %c4 : index
        %261 = arith.addi %260, %c1 : index
        %extracted = tensor.extract %arg0[%c0, %10, %261, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %16 = math.fma %15, %cst_5, %in_8 : f32
      %17 = math.fma %in, %cst_7, %16 : f32
      %18 = arith.muli %13, %c4 : index
      %19 = arith.subi %18, %c1 : index
      %20 = arith.index_cast %19 : index to i64
      %21 = arith.cmpi sle, %c0_i64, %20 : i64
      %22 = scf.if %21 -> (f32) {
        %260 = arith.addi %9, %c1 : index
        %extracted = tensor.extract %arg0[%c0, %260, %19, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %23 = arith.andi %12, %21 : i1
      %24 = scf.if %23 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %10, %19, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %25 = scf.if %21 -> (f32) {
        %260 = arith.addi %9, %c3 : index
        %extracted = tensor.extract %arg0[%c0, %260, %19, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %26 = math.fma %24, %cst_5, %25 : f32
      %27 = math.fma %22, %cst_7, %26 : f32
      %28 = scf.if %12 -> (f32) {
        %260 = arith.addi %18, %c3 : index
        %extracted = tensor.extract %arg0[%c0, %10, %260, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %29 = math.fma %28, %cst_5, %in_10 : f32
      %30 = math.fma %in_9, %cst_7, %29 : f32
      %31 = math.fma %27, %cst_5, %30 : f32
      %32 = math.fma %17, %cst_7, %31 : f32
      %33 = arith.cmpi eq, %6, %c1_i64 : i64
      %34 = math.fma %17, %cst_4, %30 : f32
      %35 = scf.if %12 -> (f32) {
        %260 = arith.addi %18, %c2 : index
        %extracted = tensor.extract %arg0[%c0, %10, %260, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %36 = math.fma %35, %cst_5, %in_12 : f32
      %37 = math.fma %in_11, %cst_7, %36 : f32
      %38 = scf.if %12 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %10, %18, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %39 = math.fma %38, %cst_5, %in_14 : f32
      %40 = math.fma %in_13, %cst_7, %39 : f32
      %41 = arith.mulf %40, %cst_2 : f32
      %42 = math.fma %37, %cst_3, %41 : f32
      %43 = arith.addf %34, %42 : f32
      %44 = arith.cmpi eq, %6, %c2_i64 : i64
      %45 = arith.subf %34, %42 : f32
      %46 = arith.cmpi eq, %6, %c3_i64 : i64
      %47 = math.fma %17, %cst_1, %30 : f32
      %48 = arith.mulf %40, %cst : f32
      %49 = math.fma %37, %cst_0, %48 : f32
      %50 = arith.addf %47, %49 : f32
      %51 = arith.cmpi eq, %6, %c4_i64 : i64
      %52 = arith.subf %47, %49 : f32
      %53 = arith.addi %18, %c4 : index
      %54 = arith.index_cast %53 : index to i64
      %55 = arith.cmpi slt, %54, %c16_i64 : i64
      %56 = scf.if %55 -> (f32) {
        %260 = arith.addi %9, %c1 : index
        %extracted = tensor.extract %arg0[%c0, %260, %53, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %57 = arith.andi %12, %55 : i1
      %58 = scf.if %57 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %10, %53, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %59 = scf.if %55 -> (f32) {
        %260 = arith.addi %9, %c3 : index
        %extracted = tensor.extract %arg0[%c0, %260, %53, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %60 = math.fma %58, %cst_5, %59 : f32
      %61 = math.fma %56, %cst_7, %60 : f32
      %62 = math.fma %40, %cst_5, %61 : f32
      %63 = math.fma %37, %cst_7, %62 : f32
      %64 = arith.select %51, %52, %63 : f32
      %65 = arith.select %46, %50, %64 : f32
      %66 = arith.select %44, %45, %65 : f32
      %67 = arith.select %33, %43, %66 : f32
      %68 = arith.select %7, %32, %67 : f32
      %69 = arith.cmpi eq, %3, %c1_i64 : i64
      %70 = math.fma %in, %cst_4, %in_8 : f32
      %71 = arith.mulf %in_16, %cst_2 : f32
      %72 = math.fma %in_15, %cst_3, %71 : f32
      %73 = arith.addf %70, %72 : f32
      %74 = math.fma %22, %cst_4, %25 : f32
      %75 = scf.if %21 -> (f32) {
        %260 = arith.addi %9, %c2 : index
        %extracted = tensor.extract %arg0[%c0, %260, %19, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %76 = scf.if %21 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %9, %19, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %77 = arith.mulf %76, %cst_2 : f32
      %78 = math.fma %75, %cst_3, %77 : f32
      %79 = arith.addf %74, %78 : f32
      %80 = math.fma %in_9, %cst_4, %in_10 : f32
      %81 = arith.mulf %in_18, %cst_2 : f32
      %82 = math.fma %in_17, %cst_3, %81 : f32
      %83 = arith.addf %80, %82 : f32
      %84 = math.fma %79, %cst_5, %83 : f32
      %85 = math.fma %73, %cst_7, %84 : f32
      %86 = math.fma %73, %cst_4, %83 : f32
      %87 = math.fma %in_11, %cst_4, %in_12 : f32
      %88 = arith.mulf %in_20, %cst_2 : f32
      %89 = math.fma %in_19, %cst_3, %88 : f32
      %90 = arith.addf %87, %89 : f32
      %91 = math.fma %in_13, %cst_4, %in_14 : f32
      %92 = arith.mulf %in_22, %cst_2 : f32
      %93 = math.fma %in_21, %cst_3, %92 : f32
      %94 = arith.addf %91, %93 : f32
      %95 = arith.mulf %94, %cst_2 : f32
      %96 = math.fma %90, %cst_3, %95 : f32
      %97 = arith.addf %86, %96 : f32
      %98 = arith.subf %86, %96 : f32
      %99 = math.fma %73, %cst_1, %83 : f32
      %100 = arith.mulf %94, %cst : f32
      %101 = math.fma %90, %cst_0, %100 : f32
      %102 = arith.addf %99, %101 : f32
      %103 = arith.subf %99, %101 : f32
      %104 = math.fma %56, %cst_4, %59 : f32
      %105 = scf.if %55 -> (f32) {
        %260 = arith.addi %9, %c2 : index
        %extracted = tensor.extract %arg0[%c0, %260, %53, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %106 = scf.if %55 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %9, %53, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %107 = arith.mulf %106, %cst_2 : f32
      %108 = math.fma %105, %cst_3, %107 : f32
      %109 = arith.addf %104, %108 : f32
      %110 = math.fma %94, %cst_5, %109 : f32
      %111 = math.fma %90, %cst_7, %110 : f32
      %112 = arith.select %51, %103, %111 : f32
      %113 = arith.select %46, %102, %112 : f32
      %114 = arith.select %44, %98, %113 : f32
      %115 = arith.select %33, %97, %114 : f32
      %116 = arith.select %7, %85, %115 : f32
      %117 = arith.cmpi eq, %3, %c2_i64 : i64
      %118 = arith.subf %70, %72 : f32
      %119 = arith.subf %74, %78 : f32
      %120 = arith.subf %80, %82 : f32
      %121 = math.fma %119, %cst_5, %120 : f32
      %122 = math.fma %118, %cst_7, %121 : f32
      %123 = math.fma %118, %cst_4, %120 : f32
      %124 = arith.subf %87, %89 : f32
      %125 = arith.subf %91, %93 : f32
      %126 = arith.mulf %125, %cst_2 : f32
      %127 = math.fma %124, %cst_3, %126 : f32
      %128 = arith.addf %123, %127 : f32
      %129 = arith.subf %123, %127 : f32
      %130 = math.fma %118, %cst_1, %120 : f32
      %131 = arith.mulf %125, %cst : f32
      %132 = math.fma %124, %cst_0, %131 : f32
      %133 = arith.addf %130, %132 : f32
      %134 = arith.subf %130, %132 : f32
      %135 = arith.subf %104, %108 : f32
      %136 = math.fma %125, %cst_5, %135 : f32
      %137 = math.fma %124, %cst_7, %136 : f32
      %138 = arith.select %51, %134, %137 : f32
      %139 = arith.select %46, %133, %138 : f32
      %140 = arith.select %44, %129, %139 : f32
      %141 = arith.select %33, %128, %140 : f32
      %142 = arith.select %7, %122, %141 : f32
      %143 = arith.cmpi eq, %3, %c3_i64 : i64
      %144 = math.fma %in, %cst_1, %in_8 : f32
      %145 = arith.mulf %in_16, %cst : f32
      %146 = math.fma %in_15, %cst_0, %145 : f32
      %147 = arith.addf %144, %146 : f32
      %148 = math.fma %22, %cst_1, %25 : f32
      %149 = arith.mulf %76, %cst : f32
      %150 = math.fma %75, %cst_0, %149 : f32
      %151 = arith.addf %148, %150 : f32
      %152 = math.fma %in_9, %cst_1, %in_10 : f32
      %153 = arith.mulf %in_18, %cst : f32
      %154 = math.fma %in_17, %cst_0, %153 : f32
      %155 = arith.addf %152, %154 : f32
      %156 = math.fma %151, %cst_5, %155 : f32
      %157 = math.fma %147, %cst_7, %156 : f32
      %158 = math.fma %147, %cst_4, %155 : f32
      %159 = math.fma %in_11, %cst_1, %in_12 : f32
      %160 = arith.mulf %in_20, %cst : f32
      %161 = math.fma %in_19, %cst_0, %160 : f32
      %162 = arith.addf %159, %161 : f32
      %163 = math.fma %in_13, %cst_1, %in_14 : f32
      %164 = arith.mulf %in_22, %cst : f32
      %165 = math.fma %in_21, %cst_0, %164 : f32
      %166 = arith.addf %163, %165 : f32
      %167 = arith.mulf %166, %cst_2 : f32
      %168 = math.fma %162, %cst_3, %167 : f32
      %169 = arith.addf %158, %168 : f32
      %170 = arith.subf %158, %168 : f32
      %171 = math.fma %147, %cst_1, %155 : f32
      %172 = arith.mulf %166, %cst : f32
      %173 = math.fma %162, %cst_0, %172 : f32
      %174 = arith.addf %171, %173 : f32
      %175 = arith.subf %171, %173 : f32
      %176 = math.fma %56, %cst_1, %59 : f32
      %177 = arith.mulf %106, %cst : f32
      %178 = math.fma %105, %cst_0, %177 : f32
      %179 = arith.addf %176, %178 : f32
      %180 = math.fma %166, %cst_5, %179 : f32
      %181 = math.fma %162, %cst_7, %180 : f32
      %182 = arith.select %51, %175, %181 : f32
      %183 = arith.select %46, %174, %182 : f32
      %184 = arith.select %44, %170, %183 : f32
      %185 = arith.select %33, %169, %184 : f32
      %186 = arith.select %7, %157, %185 : f32
      %187 = arith.cmpi eq, %3, %c4_i64 : i64
      %188 = arith.subf %144, %146 : f32
      %189 = arith.subf %148, %150 : f32
      %190 = arith.subf %152, %154 : f32
      %191 = math.fma %189, %cst_5, %190 : f32
      %192 = math.fma %188, %cst_7, %191 : f32
      %193 = math.fma %188, %cst_4, %190 : f32
      %194 = arith.subf %159, %161 : f32
      %195 = arith.subf %163, %165 : f32
      %196 = arith.mulf %195, %cst_2 : f32
      %197 = math.fma %194, %cst_3, %196 : f32
      %198 = arith.addf %193, %197 : f32
      %199 = arith.subf %193, %197 : f32
      %200 = math.fma %188, %cst_1, %190 : f32
      %201 = arith.mulf %195, %cst : f32
      %202 = math.fma %194, %cst_0, %201 : f32
      %203 = arith.addf %200, %202 : f32
      %204 = arith.subf %200, %202 : f32
      %205 = arith.subf %176, %178 : f32
      %206 = math.fma %195, %cst_5, %205 : f32
      %207 = math.fma %194, %cst_7, %206 : f32
      %208 = arith.select %51, %204, %207 : f32
      %209 = arith.select %46, %203, %208 : f32
      %210 = arith.select %44, %199, %209 : f32
      %211 = arith.select %33, %198, %210 : f32
      %212 = arith.select %7, %192, %211 : f32
      %213 = arith.addi %9, %c4 : index
      %214 = arith.index_cast %213 : index to i64
      %215 = arith.cmpi slt, %214, %c16_i64 : i64
      %216 = scf.if %215 -> (f32) {
        %260 = arith.addi %18, %c1 : index
        %extracted = tensor.extract %arg0[%c0, %213, %260, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %217 = math.fma %in_16, %cst_5, %216 : f32
      %218 = math.fma %in_15, %cst_7, %217 : f32
      %219 = arith.andi %215, %21 : i1
      %220 = scf.if %219 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %213, %19, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %221 = math.fma %76, %cst_5, %220 : f32
      %222 = math.fma %75, %cst_7, %221 : f32
      %223 = scf.if %215 -> (f32) {
        %260 = arith.addi %18, %c3 : index
        %extracted = tensor.extract %arg0[%c0, %213, %260, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %224 = math.fma %in_18, %cst_5, %223 : f32
      %225 = math.fma %in_17, %cst_7, %224 : f32
      %226 = math.fma %222, %cst_5, %225 : f32
      %227 = math.fma %218, %cst_7, %226 : f32
      %228 = math.fma %218, %cst_4, %225 : f32
      %229 = scf.if %215 -> (f32) {
        %260 = arith.addi %18, %c2 : index
        %extracted = tensor.extract %arg0[%c0, %213, %260, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %230 = math.fma %in_20, %cst_5, %229 : f32
      %231 = math.fma %in_19, %cst_7, %230 : f32
      %232 = scf.if %215 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %213, %18, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %233 = math.fma %in_22, %cst_5, %232 : f32
      %234 = math.fma %in_21, %cst_7, %233 : f32
      %235 = arith.mulf %234, %cst_2 : f32
      %236 = math.fma %231, %cst_3, %235 : f32
      %237 = arith.addf %228, %236 : f32
      %238 = arith.subf %228, %236 : f32
      %239 = math.fma %218, %cst_1, %225 : f32
      %240 = arith.mulf %234, %cst : f32
      %241 = math.fma %231, %cst_0, %240 : f32
      %242 = arith.addf %239, %241 : f32
      %243 = arith.subf %239, %241 : f32
      %244 = arith.andi %215, %55 : i1
      %245 = scf.if %244 -> (f32) {
        %extracted = tensor.extract %arg0[%c0, %213, %53, %14] : tensor<1x16x16x16xf32>
        scf.yield %extracted : f32
      } else {
        scf.yield %cst_6 : f32
      }
      %246 = math.fma %106, %cst_5, %245 : f32
      %247 = math.fma %105, %cst_7, %246 : f32
      %248 = math.fma %234, %cst_5, %247 : f32
      %249 = math.fma %231, %cst_7, %248 : f32
      %250 = arith.select %51, %243, %249 : f32
      %251 = arith.select %46, %242, %250 : f32
      %252 = arith.select %44, %238, %251 : f32
      %253 = arith.select %33, %237, %252 : f32
      %254 = arith.select %7, %227, %253 : f32
      %255 = arith.select %187, %212, %254 : f32
      %256 = arith.select %143, %186, %255 : f32
      %257 = arith.select %117, %142, %256 : f32
      %258 = arith.select %69, %116, %257 : f32
      %259 = arith.select %4, %68, %258 : f32
      linalg.yield %259 : f32
    } -> tensor<6x6x4x4x16xf32>
    return %1 : tensor<6x6x4x4x16xf32>
  }
  func.func private @matmul_0(%arg0: tensor<6x6x4x4x16xf32>, %arg1: tensor<6x6x2x16x8x1xf32>) -> tensor<6x6x4x4x16xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<6x6x4x4x16xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<6x6x4x4x16xf32>) -> tensor<6x6x4x4x16xf32>
    %2 = linalg.generic {indexing_maps = [#map19, #map20, #map21], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<6x6x4x4x16xf32>, tensor<6x6x2x16x8x1xf32>) outs(%1 : tensor<6x6x4x4x16xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %3 = arith.mulf %in, %in_0 : f32
      %4 = arith.addf %out, %3 : f32
      linalg.yield %4 : f32
    } -> tensor<6x6x4x4x16xf32>
    return %2 : tensor<6x6x4x4x16xf32>
  }
  func.func private @map_2(%arg0: tensor<6x6x4x4x16xf32>) -> tensor<1x16x16x16xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0.244140625 : f32
    %cst_1 = arith.constant 3.375000e+00 : f32
    %cst_2 = arith.constant 3.906250e-01 : f32
    %cst_3 = arith.constant 2.250000e+00 : f32
    %c2_i64 = arith.constant 2 : i64
    %cst_4 = arith.constant 6.250000e-01 : f32
    %cst_5 = arith.constant 1.500000e+00 : f32
    %c1_i64 = arith.constant 1 : i64
    %c0_i64 = arith.constant 0 : i64
    %c4 = arith.constant 4 : index
    %0 = tensor.empty() : tensor<1x16x16x16xf32>
    %1 = linalg.generic {indexing_maps = [#map22, #map23, #map24, #map25, #map26, #map27, #map28, #map29, #map30, #map31, #map32, #map33, #map34, #map35, #map36, #map37, #map38, #map39, #map40, #map41, #map42, #map43, #map44, #map45, #map46, #map47, #map48, #map49, #map50, #map51, #map52, #map53, #map54, #map55, #map56, #map57, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0, %arg0 : tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>, tensor<6x6x4x4x16xf32>) outs(%0 : tensor<1x16x16x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %in_7: f32, %in_8: f32, %in_9: f32, %in_10: f32, %in_11: f32, %in_12: f32, %in_13: f32, %in_14: f32, %in_15: f32, %in_16: f32, %in_17: f32, %in_18: f32, %in_19: f32, %in_20: f32, %in_21: f32, %in_22: f32, %in_23: f32, %in_24: f32, %in_25: f32, %in_26: f32, %in_27: f32, %in_28: f32, %in_29: f32, %in_30: f32, %in_31: f32, %in_32: f32, %in_33: f32, %in_34: f32, %in_35: f32, %in_36: f32, %in_37: f32, %in_38: f32, %in_39: f32, %in_40: f32, %out: f32):
      %2 = linalg.index 1 : index
      %3 = arith.floordivsi %2, %c4 : index
      %4 = arith.muli %3, %c4 : index
      %5 = arith.subi %2, %4 : index
      %6 = arith.index_cast %5 : index to i64
      %7 = arith.cmpi eq, %6, %c0_i64 : i64
      %8 = linalg.index 2 : index
      %9 = arith.floordivsi %8, %c4 : index
      %10 = arith.muli %9, %c4 : index
      %11 = arith.subi %8, %10 : index
      %12 = arith.index_cast %11 : index to i64
      %13 = arith.cmpi eq, %12, %c0_i64 : i64
      %14 = arith.addf %in_6, %in_7 : f32
      %15 = arith.addf %in, %14 : f32
      %16 = arith.addf %in_8, %in_9 : f32
      %17 = arith.addf %15, %16 : f32
      %18 = arith.addf %in_11, %in_12 : f32
      %19 = arith.addf %in_10, %18 : f32
      %20 = arith.addf %in_13, %in_14 : f32
      %21 = arith.addf %19, %20 : f32
      %22 = arith.addf %in_16, %in_17 : f32
      %23 = arith.addf %in_15, %22 : f32
      %24 = arith.addf %in_18, %in_19 : f32
      %25 = arith.addf %23, %24 : f32
      %26 = arith.addf %21, %25 : f32
      %27 = arith.addf %17, %26 : f32
      %28 = arith.addf %in_21, %in_22 : f32
      %29 = arith.addf %in_20, %28 : f32
      %30 = arith.addf %in_23, %in_24 : f32
      %31 = arith.addf %29, %30 : f32
      %32 = arith.addf %in_26, %in_27 : f32
      %33 = arith.addf %in_25, %32 : f32
      %34 = arith.addf %in_28, %in_29 : f32
      %35 = arith.addf %33, %34 : f32
      %36 = arith.addf %31, %35 : f32
      %37 = arith.addf %27, %36 : f32
      %38 = arith.cmpi eq, %12, %c1_i64 : i64
      %39 = arith.subf %31, %35 : f32
      %40 = arith.subf %21, %25 : f32
      %41 = arith.mulf %40, %cst_4 : f32
      %42 = math.fma %39, %cst_5, %41 : f32
      %43 = arith.cmpi eq, %12, %c2_i64 : i64
      %44 = arith.mulf %26, %cst_2 : f32
      %45 = math.fma %36, %cst_3, %44 : f32
      %46 = arith.addf %in_31, %in_32 : f32
      %47 = arith.addf %in_30, %46 : f32
      %48 = arith.addf %in_33, %in_34 : f32
      %49 = arith.addf %47, %48 : f32
      %50 = math.fma %40, %cst_0, %49 : f32
      %51 = math.fma %39, %cst_1, %50 : f32
      %52 = arith.select %43, %45, %51 : f32
      %53 = arith.select %38, %42, %52 : f32
      %54 = arith.select %13, %37, %53 : f32
      %55 = arith.cmpi eq, %6, %c1_i64 : i64
      %56 = arith.subf %in_8, %in_9 : f32
      %57 = arith.subf %in_6, %in_7 : f32
      %58 = arith.mulf %57, %cst_4 : f32
      %59 = math.fma %56, %cst_5, %58 : f32
      %60 = arith.subf %in_13, %in_14 : f32
      %61 = arith.subf %in_11, %in_12 : f32
      %62 = arith.mulf %61, %cst_4 : f32
      %63 = math.fma %60, %cst_5, %62 : f32
      %64 = arith.subf %in_18, %in_19 : f32
      %65 = arith.subf %in_16, %in_17 : f32
      %66 = arith.mulf %65, %cst_4 : f32
      %67 = math.fma %64, %cst_5, %66 : f32
      %68 = arith.addf %63, %67 : f32
      %69 = arith.addf %59, %68 : f32
      %70 = arith.subf %in_23, %in_24 : f32
      %71 = arith.subf %in_21, %in_22 : f32
      %72 = arith.mulf %71, %cst_4 : f32
      %73 = math.fma %70, %cst_5, %72 : f32
      %74 = arith.subf %in_28, %in_29 : f32
      %75 = arith.subf %in_26, %in_27 : f32
      %76 = arith.mulf %75, %cst_4 : f32
      %77 = math.fma %74, %cst_5, %76 : f32
      %78 = arith.addf %73, %77 : f32
      %79 = arith.addf %69, %78 : f32
      %80 = arith.subf %73, %77 : f32
      %81 = arith.subf %63, %67 : f32
      %82 = arith.mulf %81, %cst_4 : f32
      %83 = math.fma %80, %cst_5, %82 : f32
      %84 = arith.mulf %68, %cst_2 : f32
      %85 = math.fma %78, %cst_3, %84 : f32
      %86 = arith.subf %in_33, %in_34 : f32
      %87 = arith.subf %in_31, %in_32 : f32
      %88 = arith.mulf %87, %cst_4 : f32
      %89 = math.fma %86, %cst_5, %88 : f32
      %90 = math.fma %81, %cst_0, %89 : f32
      %91 = math.fma %80, %cst_1, %90 : f32
      %92 = arith.select %43, %85, %91 : f32
      %93 = arith.select %38, %83, %92 : f32
      %94 = arith.select %13, %79, %93 : f32
      %95 = arith.cmpi eq, %6, %c2_i64 : i64
      %96 = arith.mulf %14, %cst_2 : f32
      %97 = math.fma %16, %cst_3, %96 : f32
      %98 = arith.mulf %18, %cst_2 : f32
      %99 = math.fma %20, %cst_3, %98 : f32
      %100 = arith.mulf %22, %cst_2 : f32
      %101 = math.fma %24, %cst_3, %100 : f32
      %102 = arith.addf %99, %101 : f32
      %103 = arith.addf %97, %102 : f32
      %104 = arith.mulf %28, %cst_2 : f32
      %105 = math.fma %30, %cst_3, %104 : f32
      %106 = arith.mulf %32, %cst_2 : f32
      %107 = math.fma %34, %cst_3, %106 : f32
      %108 = arith.addf %105, %107 : f32
      %109 = arith.addf %103, %108 : f32
      %110 = arith.subf %105, %107 : f32
      %111 = arith.subf %99, %101 : f32
      %112 = arith.mulf %111, %cst_4 : f32
      %113 = math.fma %110, %cst_5, %112 : f32
      %114 = arith.mulf %102, %cst_2 : f32
      %115 = math.fma %108, %cst_3, %114 : f32
      %116 = arith.mulf %46, %cst_2 : f32
      %117 = math.fma %48, %cst_3, %116 : f32
      %118 = math.fma %111, %cst_0, %117 : f32
      %119 = math.fma %110, %cst_1, %118 : f32
      %120 = arith.select %43, %115, %119 : f32
      %121 = arith.select %38, %113, %120 : f32
      %122 = arith.select %13, %109, %121 : f32
      %123 = math.fma %57, %cst_0, %in_35 : f32
      %124 = math.fma %56, %cst_1, %123 : f32
      %125 = math.fma %61, %cst_0, %in_36 : f32
      %126 = math.fma %60, %cst_1, %125 : f32
      %127 = math.fma %65, %cst_0, %in_37 : f32
      %128 = math.fma %64, %cst_1, %127 : f32
      %129 = arith.addf %126, %128 : f32
      %130 = arith.addf %124, %129 : f32
      %131 = math.fma %71, %cst_0, %in_38 : f32
      %132 = math.fma %70, %cst_1, %131 : f32
      %133 = math.fma %75, %cst_0, %in_39 : f32
      %134 = math.fma %74, %cst_1, %133 : f32
      %135 = arith.addf %132, %134 : f32
      %136 = arith.addf %130, %135 : f32
      %137 = arith.subf %132, %134 : f32
      %138 = arith.subf %126, %128 : f32
      %139 = arith.mulf %138, %cst_4 : f32
      %140 = math.fma %137, %cst_5, %139 : f32
      %141 = arith.mulf %129, %cst_2 : f32
      %142 = math.fma %135, %cst_3, %141 : f32
      %143 = math.fma %87, %cst_0, %in_40 : f32
      %144 = math.fma %86, %cst_1, %143 : f32
      %145 = math.fma %138, %cst_0, %144 : f32
      %146 = math.fma %137, %cst_1, %145 : f32
      %147 = arith.select %43, %142, %146 : f32
      %148 = arith.select %38, %140, %147 : f32
      %149 = arith.select %13, %136, %148 : f32
      %150 = arith.select %95, %122, %149 : f32
      %151 = arith.select %55, %94, %150 : f32
      %152 = arith.select %7, %54, %151 : f32
      %153 = arith.maximumf %152, %cst : f32
      linalg.yield %153 : f32
    } -> tensor<1x16x16x16xf32>
    return %1 : tensor<1x16x16x16xf32>
  }
  func.func private @reduction_0(%arg0: tensor<1x16x16x16xf32>) -> tensor<1x16x1x1xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<1x16x1x1xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<1x16x1x1xf32>) -> tensor<1x16x1x1xf32>
    %2 = linalg.generic {indexing_maps = [#map58, #map59], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%arg0 : tensor<1x16x16x16xf32>) outs(%1 : tensor<1x16x1x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %3 = arith.addf %out, %in : f32
      linalg.yield %3 : f32
    } -> tensor<1x16x1x1xf32>
    return %2 : tensor<1x16x1x1xf32>
  }
  func.func private @map_3(%arg0: tensor<1x16x1x1xf32>) -> tensor<1x16xf32> attributes {no_inline, occ.kernel} {
    %cst = arith.constant 2.560000e+02 : f32
    %0 = tensor.empty() : tensor<1x16xf32>
    %1 = linalg.generic {indexing_maps = [#map60, #map61], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<1x16x1x1xf32>) outs(%0 : tensor<1x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %2 = arith.divf %in, %cst : f32
      linalg.yield %2 : f32
    } -> tensor<1x16xf32>
    return %1 : tensor<1x16xf32>
  }
  ml_program.global private @w(#extern) : tensor<6x6x2x16x8x1xf32>
}
