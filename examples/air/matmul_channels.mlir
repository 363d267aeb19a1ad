// C = A * B for 64 x 64 matrices, in AIR's asynchronous form: no part is given another's buffers,
// and data passes through channels. Each launch point makes 16 x 16 of C, and each tile 8 x 8.

#times16 = affine_map<(d) -> (d * 16)>
#times8 = affine_map<(d) -> (d * 8)>
!matrix = memref<64x64xf32>
!panel = memref<16x16xf32, 1>

air.channel @a_in [1, 1]
air.channel @b_in [1, 1]
air.channel @a_rows [2, 1] {broadcast_shape = [2, 2]}
air.channel @b_columns [1, 2] {broadcast_shape = [2, 2]}
air.channel @c_tiles [2, 2]
air.channel @c_out [1, 1]

func.func @matmul(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c4 = arith.constant 4 : index
  %done = air.launch async (%i, %j) in (%ni=%c4, %nj=%c4) args(%a=%a, %b=%b, %c=%c) : !matrix, !matrix, !matrix {
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %has_corner, %corner:2 = air.execute -> (index, index) {
      %top = affine.apply #times16(%i)
      %left = affine.apply #times16(%j)
      air.execute_terminator %top, %left : index, index
    }
    %sent = scf.for %k = %c0 to %c64 step %c16 iter_args(%before = %has_corner) -> (!air.async.token) {
      %sent_a = air.channel.put async [%before] @a_in[] (%a[%corner#0, %k] [16, 16] [64, 1]) : (!matrix)
      %sent_b = air.channel.put async [%before] @b_in[] (%b[%k, %corner#1] [16, 16] [64, 1]) : (!matrix)
      %both = air.wait_all async [%sent_a, %sent_b]
      scf.yield %both : !air.async.token
    }
    // This waits for the segment, which runs beside it.
    %stored = air.channel.get async [%has_corner] @c_out[] (%c[%corner#0, %corner#1] [16, 16] [64, 1]) : (!matrix)

    %computed = air.segment @block async {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %has_panels, %a_panel, %b_panel, %c_panel = air.execute -> (!panel, !panel, !panel) {
        %0 = memref.alloc() : !panel
        %1 = memref.alloc() : !panel
        %2 = memref.alloc() : !panel
        air.execute_terminator %0, %1, %2 : !panel, !panel, !panel
      }

      %multiplied = air.herd @multiply async tile (%x, %y) in (%nx=%c2, %ny=%c2) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        %zero = arith.constant 0.0 : f32
        %rows = memref.alloc() : memref<8x16xf32, 2>
        %columns = memref.alloc() : memref<16x8xf32, 2>
        %sums = memref.alloc() : memref<8x8xf32, 2>
        linalg.fill ins(%zero : f32) outs(%sums : memref<8x8xf32, 2>)
        scf.for %step = %c0 to %c4 step %c1 {
          air.channel.get @a_rows[%x, %y] (%rows[] [] []) : (memref<8x16xf32, 2>)
          air.channel.get @b_columns[%x, %y] (%columns[] [] []) : (memref<16x8xf32, 2>)
          linalg.matmul ins(%rows, %columns : memref<8x16xf32, 2>, memref<16x8xf32, 2>) outs(%sums : memref<8x8xf32, 2>)
        }
        air.channel.put @c_tiles[%x, %y] (%sums[] [] []) : (memref<8x8xf32, 2>)
      }

      %shared = scf.for %step = %c0 to %c4 step %c1 iter_args(%before = %has_panels) -> (!air.async.token) {
        %has_a = air.channel.get async [%before] @a_in[] (%a_panel[] [] []) : (!panel)
        %has_b = air.channel.get async [%before] @b_in[] (%b_panel[] [] []) : (!panel)
        %all = scf.parallel (%half) = (%c0) to (%c2) step (%c1) init (%before) -> !air.async.token {
          %first = affine.apply #times8(%half)
          %0 = air.channel.put async [%has_a] @a_rows[%half, 0] (%a_panel[%first, 0] [8, 16] [16, 1]) : (!panel)
          %1 = air.channel.put async [%has_b, %0] @b_columns[0, %half] (%b_panel[0, %first] [16, 8] [16, 1]) : (!panel)
          scf.reduce(%1 : !air.async.token) {
          ^bb0(%one: !air.async.token, %other: !air.async.token):
            %both = air.wait_all async [%one, %other]
            scf.reduce.return %both : !air.async.token
          }
        }
        scf.yield %all : !air.async.token
      }

      air.wait_all [%shared]
      scf.parallel (%x, %y) = (%c0, %c0) to (%c2, %c2) step (%c1, %c1) {
        %top = affine.apply #times8(%x)
        %left = affine.apply #times8(%y)
        air.channel.get [%has_panels] @c_tiles[%x, %y] (%c_panel[%top, %left] [8, 8] [16, 1]) : (!panel)
      }
      %returned = air.channel.put async @c_out[] (%c_panel[] [] []) : (!panel)
      %freed = air.execute [%returned] {
        memref.dealloc %a_panel : !panel
        memref.dealloc %b_panel : !panel
        memref.dealloc %c_panel : !panel
      }
    }
  }
  air.wait_all [%done]
  return
}
