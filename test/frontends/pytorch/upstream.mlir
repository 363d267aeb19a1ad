// An operation with no lowering of its own goes through torch-mlir's, and keeps its source.
// RUN: occ opt %s | filecheck %s

// CHECK: func.func @main(%{{.*}}: tensor<?x4xf32>
// CHECK: linalg.generic {{.*}}occ.sources = ["torch.aten.logit at line 10"]
// CHECK: math.log
// CHECK-NOT: torch.constant
func.func @main(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %none = torch.constant.none
  %y = torch.aten.logit %x, %none : !torch.vtensor<[?,4],f32>, !torch.none -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}
