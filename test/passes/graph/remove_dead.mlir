// What no output depends on goes, but a check stays.
// RUN: occ opt %s --target haswell --passes remove-dead > %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix GONE < %t
// GONE-NOT: math.exp

// CHECK: cf.assert {{.*}}the flag is not set
// CHECK: arith.negf

func.func @main(%x: tensor<8xf32>, %ok: i1) -> tensor<8xf32> {
  %unused = math.exp %x : tensor<8xf32>
  cf.assert %ok, "the flag is not set"
  %y = arith.negf %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
