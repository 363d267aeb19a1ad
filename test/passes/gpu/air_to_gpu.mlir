// Stage 1: the launch is the grid, the largest herd the workgroup, and barriers follow the data.
// RUN: occ opt %s --target gpu --stage rocdl | filecheck %s

// CHECK-NOT:  air.
// CHECK:      gpu.launch blocks({{.*}}) in ({{.*}} = %c3, {{.*}} = %c1, {{.*}} = %c1) threads(%[[T:[a-z0-9]+]], {{.*}}) in ({{.*}} = %c128, {{.*}} = %c1, {{.*}} = %c1) workgroup({{.*}} : memref<256xf32, 3>) private({{.*}} : memref<2xf32, 5>)

// The threads share the copy, two elements each.
// CHECK-NOT:  gpu.barrier
// CHECK:      scf.for %{{.*}} = %c0 to %c2 step
// CHECK:      memref.store {{.*}} : memref<256xf32, 3>
// CHECK:      gpu.barrier

// Two tiles of 64 lanes.
// CHECK-DAG:  arith.divui %[[T]], %c64
// CHECK-DAG:  arith.remui %[[T]], %c64
// CHECK:      gpu.subgroup_reduce add {{.*}} {occ.lanes = 64 : i64}
// CHECK:      gpu.barrier

// Only eight threads run the second herd.
// CHECK:      %[[ACTIVE:.*]] = arith.cmpi ult, %[[T]], %c8
// CHECK:      scf.if %[[ACTIVE]]
// CHECK-NOT:  gpu.barrier
// CHECK:      gpu.terminator

func.func @f(%x: memref<3x256xf32>) {
  %c3 = arith.constant 3 : index
  air.launch (%b) in (%n=%c3) args(%x=%x) : memref<3x256xf32> {
    air.segment args(%b=%b, %x=%x) : index, memref<3x256xf32> {
      %c2 = arith.constant 2 : index
      %c8 = arith.constant 8 : index
      %row = memref.alloc() : memref<256xf32, 1>
      air.dma_memcpy_nd (%row[] [] [], %x[%b, 0] [256] [1]) : (memref<256xf32, 1>, memref<3x256xf32>)
      air.herd tile (%i) in (%n=%c2) args(%row=%row) : memref<256xf32, 1> {
        %lane = gpu.lane_id
        %value = affine.load %row[%i * 64 + %lane] : memref<256xf32, 1>
        %sum = gpu.subgroup_reduce add %value : (f32) -> f32
        affine.store %sum, %row[%i * 64 + %lane] : memref<256xf32, 1>
      }
      air.herd tile (%i) in (%n=%c8) args(%b=%b, %row=%row, %x=%x)
          : index, memref<256xf32, 1>, memref<3x256xf32> {
        %own = memref.alloc() : memref<2xf32, 2>
        air.dma_memcpy_nd (%own[] [] [], %row[%i] [2] [64]) : (memref<2xf32, 2>, memref<256xf32, 1>)
        air.dma_memcpy_nd (%x[%b, %i] [2] [8], %own[] [] []) : (memref<3x256xf32>, memref<2xf32, 2>)
      }
    }
  }
  return
}
