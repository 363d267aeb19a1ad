// A file as onnx-mlir prints it keeps its names, and each operator has its own version's meaning.
// RUN: occ opt %s | filecheck %s

// CHECK: func.func @main(%{{.*}}: tensor<?x1x4x4xf32> {occ.dims = ["batch"], occ.name = "image"})
// CHECK-SAME: tensor<?x2x2xf32> {occ.dims = ["batch"], occ.name = "pooled"}
// CHECK: linalg.generic {{.*}}occ.sources = ["stem"]
// CHECK: arith.maximumf
module attributes {"onnx-mlir.symbol-postfix" = "tiny"} {
  func.func @main_graph(%arg0: tensor<?x1x4x4xf32> {onnx.dim_params = "0:batch", onnx.name = "image"}) -> (tensor<?x2x2xf32> {onnx.name = "pooled"}) {
    %0 = onnx.Constant dense<[[[[1.0, -2.0], [0.5, 3.0]]]]> : tensor<1x1x2x2xf32>
    %1 = "onnx.NoValue"() {value} : () -> none
    %2 = "onnx.Conv"(%arg0, %0, %1) {auto_pad = "NOTSET", group = 1 : si64, onnx_node_name = "stem"} : (tensor<?x1x4x4xf32>, tensor<1x1x2x2xf32>, none) -> tensor<?x1x3x3xf32>
    %3 = "onnx.MaxPoolSingleOut"(%2) {auto_pad = "NOTSET", ceil_mode = 0 : si64, kernel_shape = [2, 2], storage_order = 0 : si64} : (tensor<?x1x3x3xf32>) -> tensor<*xf32>
    %4 = "onnx.SqueezeV11"(%3) {axes = [1]} : (tensor<*xf32>) -> tensor<?x2x2xf32>
    onnx.Return %4 : tensor<?x2x2xf32>
  }
  "onnx.EntryPoint"() {func = @main_graph} : () -> ()
}
