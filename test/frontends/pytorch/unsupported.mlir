// RUN: not occ opt %s --entry custom 2>&1 | filecheck %s --check-prefix CUSTOM
// RUN: not occ opt %s --entry mistyped 2>&1 | filecheck %s --check-prefix MISTYPED

// CUSTOM: unsupported.mlir:6:8: acme.warp: the operation is not supported
func.func @custom(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.operator "torch.acme.warp"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// MISTYPED: unsupported.mlir:12:8: aten.relu: {{.*}} differ: 5 and 4
func.func @mistyped(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[5],f32> {
  %y = torch.aten.relu %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}
