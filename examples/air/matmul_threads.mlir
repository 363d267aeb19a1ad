// C = A x B, where each of a herd's tiles is one thread.
//
// A workgroup computes 128 x 128 of C, taking 16 columns of A and 16 rows of B at a time through
// workgroup memory. Each of its 16 x 16 threads keeps 8 x 8 sums in private memory: four blocks of
// 4 x 4, which lie 64 apart so that neighbouring threads read neighbouring words.

!matrix = memref<4096x4096xf32>
!panel = memref<16x132xf32, 1>  // padded, to spread a column over the banks
!sums = memref<8x8xf32, 2>
!strip = memref<8xf32, 2>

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
      %c16 = arith.constant 16 : index
      %top = affine.apply affine_map<()[y] -> (y * 128)>()[%by]
      %left = affine.apply affine_map<()[x] -> (x * 128)>()[%bx]
      %a_panel = memref.alloc() : !panel
      %b_panel = memref.alloc() : !panel
      %sums = memref.alloc() : !sums

      air.herd @clear tile (%x, %y) in (%sx=%c16, %sy=%c16) args(%sums=%sums) : !sums {
        %zero = arith.constant 0.0 : f32
        affine.for %i = 0 to 8 {
          affine.for %j = 0 to 8 {
            affine.store %zero, %sums[%i, %j] : !sums
          }
        }
        air.herd_terminator
      }

      scf.for %k = %c0 to %n step %c16 {
        // The first copy transposes, so that both panels have k as their row.
        air.dma_memcpy_nd (%a_panel[] [128, 16] [1, 132], %a[%top, %k] [128, 16] [%n, 1])
            : (!panel, !matrix)
        air.dma_memcpy_nd (%b_panel[] [16, 128] [132, 1], %b[%k, %left] [16, 128] [%n, 1])
            : (!panel, !matrix)

        air.herd @multiply tile (%x, %y) in (%sx=%c16, %sy=%c16)
            args(%a_panel=%a_panel, %b_panel=%b_panel, %sums=%sums) : !panel, !panel, !sums {
          %row = affine.apply affine_map<()[y] -> (y * 4)>()[%y]
          %column = affine.apply affine_map<()[x] -> (x * 4)>()[%x]
          %a_strip = memref.alloc() : !strip
          %b_strip = memref.alloc() : !strip
          affine.for %step = 0 to 16 {
            air.dma_memcpy_nd (%a_strip[] [] [], %a_panel[%step, %row] [2, 4] [64, 1])
                : (!strip, !panel)
            air.dma_memcpy_nd (%b_strip[] [] [], %b_panel[%step, %column] [2, 4] [64, 1])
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

      air.herd @write tile (%x, %y) in (%sx=%c16, %sy=%c16)
          args(%sums=%sums, %c=%c, %top=%top, %left=%left, %n=%n)
          : !sums, !matrix, index, index, index {
        %row = affine.apply affine_map<()[top, y] -> (top + y * 4)>()[%top, %y]
        %column = affine.apply affine_map<()[left, x] -> (left + x * 4)>()[%left, %x]
        %down = affine.apply affine_map<()[n] -> (n * 64)>()[%n]
        air.dma_memcpy_nd (%c[%row, %column] [2, 4, 2, 4] [%down, %n, 64, 1], %sums[] [] [])
            : (!matrix, !sums)
        air.herd_terminator
      }
      air.segment_terminator
    }
    air.launch_terminator
  }
  return
}
