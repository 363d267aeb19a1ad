// A linear layer arrives as one contraction, and sizes that share a symbol are one dimension.
// RUN: occ opt %s --stage linalg | filecheck %s

// CHECK: func.func @main(%{{.*}}: tensor<?x2xf32> {occ.dims = ["batch"], occ.name = "arg0"}, %{{.*}}: tensor<?x3xf32> {occ.dims = ["batch"]
// CHECK-NOT: cf.assert
// CHECK: call @{{.*}} -> tensor<?x3xf32>
// CHECK-NOT: call
// CHECK: return
func.func @main(%x: !torch.vtensor<[?,2],f32>, %skip: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?,3],f32> {
  %batch = torch.symbolic_int "batch" {min_val = 0, max_val = 64} : !torch.int
  torch.bind_symbolic_shape %x, [%batch], affine_map<()[s0] -> (s0, 2)> : !torch.vtensor<[?,2],f32>
  torch.bind_symbolic_shape %skip, [%batch], affine_map<()[s0] -> (s0, 3)> : !torch.vtensor<[?,3],f32>
  %w = torch.vtensor.literal(dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>) : !torch.vtensor<[3,2],f32>
  %none = torch.constant.none
  %one = torch.constant.int 1
  %y = torch.aten.linear %x, %w, %none : !torch.vtensor<[?,2],f32>, !torch.vtensor<[3,2],f32>, !torch.none -> !torch.vtensor<[?,3],f32>
  %sum = torch.aten.add.Tensor %y, %skip, %one : !torch.vtensor<[?,3],f32>, !torch.vtensor<[?,3],f32>, !torch.int -> !torch.vtensor<[?,3],f32>
  %result = torch.aten.relu %sum : !torch.vtensor<[?,3],f32> -> !torch.vtensor<[?,3],f32>
  return %result : !torch.vtensor<[?,3],f32>
}
