// C = A x B, where each of the herd's tiles is a wavefront, because its body reads gpu.lane_id.
//
// A workgroup computes 128 x 128 of C, and each of its 2 x 2 tiles a quarter of that. The 64 lanes
// of a tile form a square, in which each keeps four blocks of 4 x 4 sums that lie 32 apart.

!matrix = memref<4096x4096xf32>
!panel = memref<16x132xf32, 1>  // padded, to spread a column over the banks
!sums = memref<8x8xf32, 2>
!strip = memref<8xf32, 2>
#row = affine_map<()[first, y, lane] -> (first + y * 64 + (lane floordiv 8) * 4)>
#column = affine_map<()[first, x, lane] -> (first + x * 64 + (lane mod 8) * 4)>

func.func @matmul(%A: !matrix {occ.name = "a"}, %B: !matrix {occ.name = "b"},
                  %C: !matrix {occ.name = "c"}) {
  %size = arith.constant 4096 : index
  %c128 = arith.constant 128 : index
  %blocks = arith.divui %size, %c128 : index
  air.launch (%bx, %by) in (%nx=%blocks, %ny=%blocks) args(%a=%A, %b=%B, %c=%C, %n=%size)
      : !matrix, !matrix, !matrix, index {
    air.segment @block args(%bx=%bx, %by=%by, %a=%a, %b=%b, %c=%c, %n=%n)
        : index, index, !matrix, !matrix, !matrix, index {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %c16 = arith.constant 16 : index
      %zero = arith.constant 0.0 : f32
      %top = affine.apply affine_map<()[y] -> (y * 128)>()[%by]
      %left = affine.apply affine_map<()[x] -> (x * 128)>()[%bx]
      %a_panel = memref.alloc() : !panel
      %b_panel = memref.alloc() : !panel
      %sums = memref.alloc() : !sums
      linalg.fill ins(%zero : f32) outs(%sums : !sums)

      scf.for %k = %c0 to %n step %c16 {
        // The first copy transposes, so that both panels have k as their row.
        air.dma_memcpy_nd (%a_panel[] [128, 16] [1, 132], %a[%top, %k] [128, 16] [%n, 1])
            : (!panel, !matrix)
        air.dma_memcpy_nd (%b_panel[] [16, 128] [132, 1], %b[%k, %left] [16, 128] [%n, 1])
            : (!panel, !matrix)

        air.herd @multiply tile (%x, %y) in (%sx=%c2, %sy=%c2)
            args(%a_panel=%a_panel, %b_panel=%b_panel, %sums=%sums) : !panel, !panel, !sums {
          %c0 = arith.constant 0 : index
          %lane = gpu.lane_id
          %row = affine.apply #row()[%c0, %y, %lane]
          %column = affine.apply #column()[%c0, %x, %lane]
          %a_strip = memref.alloc() : !strip
          %b_strip = memref.alloc() : !strip
          affine.for %step = 0 to 16 {
            air.dma_memcpy_nd (%a_strip[] [] [], %a_panel[%step, %row] [2, 4] [32, 1])
                : (!strip, !panel)
            air.dma_memcpy_nd (%b_strip[] [] [], %b_panel[%step, %column] [2, 4] [32, 1])
                : (!strip, !panel)
            affine.for %i = 0 to 8 {
              affine.for %j = 0 to 8 {
                %u = affine.load %a_strip[%i] : !strip
                %v = affine.load %b_strip[%j] : !strip
                %old = affine.load %sums[%i, %j] : !sums
                %product = arith.mulf %u, %v : f32
                %new = arith.addf %old, %product : f32
                affine.store %new, %sums[%i, %j] : !sums
              }
            }
          }
          air.herd_terminator
        }
      }

      air.herd @write tile (%x, %y) in (%sx=%c2, %sy=%c2)
          args(%sums=%sums, %c=%c, %top=%top, %left=%left, %n=%n)
          : !sums, !matrix, index, index, index {
        %lane = gpu.lane_id
        %row = affine.apply #row()[%top, %y, %lane]
        %column = affine.apply #column()[%left, %x, %lane]
        %down = affine.apply affine_map<()[n] -> (n * 32)>()[%n]
        air.dma_memcpy_nd (%c[%row, %column] [2, 4, 2, 4] [%down, %n, 32, 1], %sums[] [] [])
            : (!matrix, !sums)
        air.herd_terminator
      }
      air.segment_terminator
    }
    air.launch_terminator
  }
  return
}
