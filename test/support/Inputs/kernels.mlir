// One function for each case in ../cases.py, which calls them all from one entry.

// A window with strides, through all three memories, written back transposed.
func.func private @strided(%x: memref<64x48xi32>, %y: memref<16x24xi32>) {
  %c2 = arith.constant 2 : index
  air.launch (%b) in (%n=%c2) args(%b_x=%x, %b_y=%y) : memref<64x48xi32>, memref<16x24xi32> {
    air.segment args(%b=%b, %x=%b_x, %y=%b_y) : index, memref<64x48xi32>, memref<16x24xi32> {
      %c1 = arith.constant 1 : index
      %c12 = arith.constant 12 : index
      %top = affine.apply affine_map<()[b] -> (b * 24 + 3)>()[%b]
      %shared = memref.alloc() : memref<12x16xi32, 1>
      air.dma_memcpy_nd (%shared[] [] [], %x[%top, %c1] [12, 16] [96, 3]) {id = 1 : i32}
          : (memref<12x16xi32, 1>, memref<64x48xi32>)
      air.herd tile (%i, %j) in (%ni=%c12, %nj=%c1) args(%b=%b, %shared=%shared, %y=%y)
          : index, memref<12x16xi32, 1>, memref<16x24xi32> {
        %own = memref.alloc() : memref<16xi32, 2 : i32>
        %column = affine.apply affine_map<()[b, i] -> (b * 12 + i)>()[%b, %i]
        air.dma_memcpy_nd (%own[] [] [], %shared[%i, 0] [16] [1])
            : (memref<16xi32, 2 : i32>, memref<12x16xi32, 1>)
        air.dma_memcpy_nd (%y[0, %column] [16] [24], %own[] [] [])
            : (memref<16x24xi32>, memref<16xi32, 2 : i32>)
        memref.dealloc %own : memref<16xi32, 2 : i32>
      }
    }
  }
  return
}

// Sizes known only at run time, a negative stride, a view, and more dimensions than the memref's.
func.func private @patterns(%x: memref<?xi32>, %m: memref<8x8xi32>, %reversed: memref<?xi32>,
                            %inner: memref<3x2xi32>, %blocks: memref<16xi32>) {
  air.launch () in () args(%x=%x, %m=%m, %reversed=%reversed, %inner=%inner, %blocks=%blocks)
      : memref<?xi32>, memref<8x8xi32>, memref<?xi32>, memref<3x2xi32>, memref<16xi32> {
    %c0 = arith.constant 0 : index
    %n = memref.dim %x, %c0 : memref<?xi32>
    %last = affine.apply affine_map<()[n] -> (n - 1)>()[%n]
    air.dma_memcpy_nd (%reversed[] [] [], %x[%last] [%n] [-1]) : (memref<?xi32>, memref<?xi32>)
    %view = memref.subview %m[1, 2] [3, 2] [2, 3]
        : memref<8x8xi32> to memref<3x2xi32, strided<[16, 3], offset: 10>>
    memref.copy %view, %inner : memref<3x2xi32, strided<[16, 3], offset: 10>> to memref<3x2xi32>
    air.dma_memcpy_nd (%blocks[] [] [], %m[1, 0, 0] [1, 4, 4] [4, 8, 1])
        : (memref<16xi32>, memref<8x8xi32>)
  }
  return
}

// Sums each row as a tree. Every level reads what other threads wrote in the last.
func.func private @tree(%x: memref<3x128xi32>, %y: memref<3xi32>) {
  %c3 = arith.constant 3 : index
  air.launch (%b) in (%n=%c3) args(%x=%x, %y=%y) : memref<3x128xi32>, memref<3xi32> {
    air.segment args(%b=%b, %x=%x, %y=%y) : index, memref<3x128xi32>, memref<3xi32> {
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %row = memref.alloc() : memref<128xi32, 1>
      air.dma_memcpy_nd (%row[] [] [], %x[%b, 0] [128] [1]) : (memref<128xi32, 1>, memref<3x128xi32>)
      air.herd tile (%i, %j) in (%ni=%c64, %nj=%c1) args(%row=%row) : memref<128xi32, 1> {
        func.call @halve(%row, %i, %ni) : (memref<128xi32, 1>, index, index) -> ()
      }
      air.dma_memcpy_nd (%y[%b] [1] [1], %row[0] [1] [1]) : (memref<3xi32>, memref<128xi32, 1>)
    }
  }
  return
}

func.func private @halve(%row: memref<128xi32, 1>, %i: index, %first: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.while (%half = %first) : (index) -> index {
    %more = arith.cmpi ugt, %half, %c0 : index
    scf.condition(%more) %half : index
  } do {
  ^level(%half: index):
    %works = arith.cmpi ult, %i, %half : index
    scf.if %works {
      %other = arith.addi %i, %half : index
      %a = memref.load %row[%i] : memref<128xi32, 1>
      %b = memref.load %row[%other] : memref<128xi32, 1>
      %sum = arith.addi %a, %b : i32
      memref.store %sum, %row[%i] : memref<128xi32, 1>
    }
    gpu.barrier
    %next = arith.shrui %half, %c1 : index
    scf.yield %next : index
  }
  return
}

// Herds of two sizes, with no barrier written between them. The smaller has barriers of its own,
// in a loop whose length it reads from memory.
func.func private @herds(%x: memref<128xi32>, %turns: memref<1xindex>, %y: memref<128xi32>) {
  air.segment args(%x=%x, %turns=%turns, %y=%y) : memref<128xi32>, memref<1xindex>, memref<128xi32> {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %c40 = arith.constant 40 : index
    %shared = memref.alloc() : memref<128xi32, 1>
    air.herd @reverse tile (%i, %j) in (%ni=%c32, %nj=%c4) args(%x=%x, %shared=%shared)
        : memref<128xi32>, memref<128xi32, 1> {
      %value = affine.load %x[symbol(%i) * 4 + symbol(%j)] : memref<128xi32>
      affine.store %value, %shared[127 - symbol(%i) * 4 - symbol(%j)] : memref<128xi32, 1>
    }
    air.herd @rotate tile (%i, %j) in (%ni=%c40, %nj=%c1) args(%turns=%turns, %shared=%shared)
        : memref<1xindex>, memref<128xi32, 1> {
      %count = affine.load %turns[0] : memref<1xindex>
      affine.for %turn = 0 to %count {
        %value = affine.load %shared[(symbol(%i) + 1) mod 40] : memref<128xi32, 1>
        gpu.barrier
        %twice = arith.addi %value, %value : i32
        affine.store %twice, %shared[symbol(%i)] : memref<128xi32, 1>
        gpu.barrier
      }
    }
    air.dma_memcpy_nd (%y[] [] [], %shared[] [] []) : (memref<128xi32>, memref<128xi32, 1>)
  }
  return
}

// A segment's own code runs once, however many threads its herd has.
func.func private @once(%counter: memref<2xi32>, %y: memref<96xi32>) {
  air.segment args(%counter=%counter, %y=%y) : memref<2xi32>, memref<96xi32> {
    %c0 = arith.constant 0 : index
    %c96 = arith.constant 96 : index
    %five = arith.constant 5 : i32
    affine.for %turn = 0 to 3 {
      %old = affine.load %counter[1] : memref<2xi32>
      %new = arith.addi %old, %five : i32
      affine.store %new, %counter[1] : memref<2xi32>
    }
    %ticket = memref.atomic_rmw addi %five, %counter[%c0] : (i32, memref<2xi32>) -> i32
    air.herd tile (%i) in (%n=%c96) args(%ticket=%ticket, %y=%y) : i32, memref<96xi32> {
      memref.store %ticket, %y[%i] : memref<96xi32>
    }
  }
  return
}

// A segment written thread by thread, as the threads of its herd.
func.func private @by_hand(%x: memref<64xi32>, %y: memref<64xi32>) {
  air.segment args(%x=%x, %y=%y) : memref<64xi32>, memref<64xi32> {
    %c64 = arith.constant 64 : index
    %thread = gpu.thread_id x
    %shared = memref.alloc() : memref<64xi32, 1>
    %value = memref.load %x[%thread] : memref<64xi32>
    memref.store %value, %shared[%thread] : memref<64xi32, 1>
    air.herd tile (%i) in (%n=%c64) args(%shared=%shared, %y=%y) : memref<64xi32, 1>, memref<64xi32> {
      %other = affine.load %shared[63 - symbol(%i)] : memref<64xi32, 1>
      memref.store %other, %y[%i] : memref<64xi32>
    }
  }
  return
}

// Five dimensions of workgroups, and a segment whose instances take turns.
func.func private @grid(%y: memref<2x3x2x2x3x2xindex>) {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %done = air.launch async (%a, %b, %c) in (%na=%c2, %nb=%c3, %nc=%c2) args(%y=%y)
      : memref<2x3x2x2x3x2xindex> attributes {id = 1 : i32} {
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    air.segment @outer unroll(%d, %e) in (%nd=%c2, %ne=%c3) args(%a=%a, %b=%b, %c=%c, %y=%y)
        : index, index, index, memref<2x3x2x2x3x2xindex> {
      %code = affine.apply affine_map<()[a, b, c, d, e] -> (a * 72 + b * 24 + c * 12 + d * 6 + e * 2)>()[%a, %b, %c, %d, %e]
      %pair = memref.subview %y[%a, %b, %c, %d, %e, 0] [1, 1, 1, 1, 1, 2] [1, 1, 1, 1, 1, 1]
          : memref<2x3x2x2x3x2xindex> to memref<2xindex, strided<[1], offset: ?>>
      air.segment @inner sync (%f) in (%nf=%nd) args(%code=%code, %pair=%pair)
          : index, memref<2xindex, strided<[1], offset: ?>> x_loc=0 y_loc=2 {
        %sum = arith.addi %code, %f : index
        memref.store %sum, %pair[%f] : memref<2xindex, strided<[1], offset: ?>>
      }
    }
  }
  return
}

// Lanes exchange values across the whole wavefront and within parts of it, and share a copy.
func.func private @lanes(%x: memref<3x64xi32>, %wide: memref<3x64xf64>, %y: memref<6x3x64xi32>) {
  %c3 = arith.constant 3 : index
  air.herd tile (%i) in (%n=%c3) args(%x=%x, %wide=%wide, %y=%y)
      : memref<3x64xi32>, memref<3x64xf64>, memref<6x3x64xi32> {
    %c3 = arith.constant 3 : i32
    %c16 = arith.constant 16 : i32
    %c37 = arith.constant 37 : i32
    %c64 = arith.constant 64 : i32
    %none = arith.constant -1 : i32
    %lane = gpu.lane_id
    %shared = memref.alloc() : memref<3x64xi32, 1>
    air.dma_memcpy_nd (%shared[%i, 63] [64] [-1], %x[%i, 0] [64] [1])
        : (memref<3x64xi32, 1>, memref<3x64xi32>)
    %reversed = memref.load %shared[%i, %lane] : memref<3x64xi32, 1>
    %value = memref.load %x[%i, %lane] : memref<3x64xi32>
    %crossed, %0 = gpu.shuffle xor %value, %c37, %c64 : i32
    %chosen, %1 = gpu.shuffle idx %value, %c37, %c64 : i32
    %lower, %2 = gpu.shuffle up %value, %c3, %c64 : i32
    %higher, %valid = gpu.shuffle down %value, %c3, %c16 : i32
    %marked = arith.select %valid, %higher, %none : i32
    %total = gpu.subgroup_reduce add %value : (i32) -> i32
    affine.store %reversed, %y[0, %i, %lane] : memref<6x3x64xi32>
    affine.store %crossed, %y[1, %i, %lane] : memref<6x3x64xi32>
    affine.store %chosen, %y[2, %i, %lane] : memref<6x3x64xi32>
    affine.store %lower, %y[3, %i, %lane] : memref<6x3x64xi32>
    affine.store %marked, %y[4, %i, %lane] : memref<6x3x64xi32>
    affine.store %total, %y[5, %i, %lane] : memref<6x3x64xi32>
    %number = memref.load %wide[%i, %lane] : memref<3x64xf64>
    %largest = gpu.subgroup_reduce maximumf %number cluster(size = 4, stride = 2) : (f64) -> f64
    memref.store %largest, %wide[%i, %lane] : memref<3x64xf64>
  }
  return
}

// The gpu dialect, with a workgroup that ends in part of a wavefront.
func.func private @launch(%x: memref<2x100xi32>, %y: memref<2x2x100xi32>) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c100 = arith.constant 100 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c2, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c100, %sy = %c1, %sz = %c1) {
    %value = memref.load %x[%by, %tx] : memref<2x100xi32>
    %sum = gpu.all_reduce add %value uniform {} : (i32) -> i32
    %mixed = gpu.all_reduce %value uniform {
    ^pair(%a: i32, %b: i32):
      %both = arith.xori %a, %b : i32
      gpu.yield %both : i32
    } : (i32) -> i32
    affine.store %sum, %y[0, %by, %tx] : memref<2x2x100xi32>
    affine.store %mixed, %y[1, %by, %tx] : memref<2x2x100xi32>
    gpu.terminator
  }
  return
}

// An outlined kernel, whose sizes are known only at its launch.
gpu.module @outlined {
  func.func private @scale(%x: f32, %by: f32) -> f32 {
    %y = arith.mulf %x, %by : f32
    return %y : f32
  }
  gpu.func @mirror(%x: memref<?xf32>, %by: f32) kernel {
    %c0 = arith.constant 0 : index
    %i = gpu.thread_id x
    %n = gpu.block_dim x
    %blocks = gpu.grid_dim x
    %global = gpu.global_id x
    %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %shared = memref.view %bytes[%c0][%n]
        : memref<?xi8, #gpu.address_space<workgroup>> to memref<?xf32, #gpu.address_space<workgroup>>
    %value = memref.load %x[%global] : memref<?xf32>
    memref.store %value, %shared[%i] : memref<?xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %other = affine.load %shared[symbol(%n) - 1 - symbol(%i)] : memref<?xf32, #gpu.address_space<workgroup>>
    %scaled = func.call @scale(%other, %by) : (f32, f32) -> f32
    %count = arith.index_cast %blocks : index to i32
    %extra = arith.sitofp %count : i32 to f32
    %result = arith.addf %scaled, %extra : f32
    memref.store %result, %x[%global] : memref<?xf32>
    gpu.return
  }
}

func.func private @mirror(%x: memref<?xf32>, %by: f32, %threads: index) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %bytes = arith.constant 512 : i32
  gpu.launch_func @outlined::@mirror blocks in (%c2, %c1, %c1) threads in (%threads, %c1, %c1)
      dynamic_shared_memory_size %bytes args(%x : memref<?xf32>, %by : f32)
  return
}

func.func private @functions(%x: memref<64xf32>, %y: memref<5x64xf32>) {
  %c64 = arith.constant 64 : index
  air.herd tile (%i) in (%n=%c64) args(%x=%x, %y=%y) : memref<64xf32>, memref<5x64xf32> {
    %value = memref.load %x[%i] : memref<64xf32>
    %0 = math.exp %value : f32
    %1 = math.log %value : f32
    %2 = math.tanh %value : f32
    %3 = math.erf %value : f32
    %4 = math.rsqrt %value : f32
    affine.store %0, %y[0, %i] : memref<5x64xf32>
    affine.store %1, %y[1, %i] : memref<5x64xf32>
    affine.store %2, %y[2, %i] : memref<5x64xf32>
    affine.store %3, %y[3, %i] : memref<5x64xf32>
    affine.store %4, %y[4, %i] : memref<5x64xf32>
  }
  return
}

// Host code: device memory of its own, a temporary, a constant, and a buffer that both sides touch.
memref.global "private" constant @steps : memref<4xi32> = dense<[1, 20, 300, 4000]>
llvm.func @abs(i32) -> i32

func.func private @host(%x: memref<4xi32>, %y: memref<4xi32>, %both: memref<4xi32>) {
  %minus = arith.constant -7 : i32
  %seven = llvm.call @abs(%minus) : (i32) -> i32
  %steps = memref.get_global @steps : memref<4xi32>
  %temporary = memref.alloc() : memref<4xi32>
  %device = gpu.alloc () : memref<4xi32>
  %sevens = gpu.alloc () : memref<4xi32>
  gpu.memset %sevens, %seven : memref<4xi32>, i32
  gpu.memcpy %device, %x : memref<4xi32>, memref<4xi32>
  func.call @add(%device, %steps, %temporary) : (memref<4xi32>, memref<4xi32>, memref<4xi32>) -> ()
  func.call @add(%temporary, %sevens, %device) : (memref<4xi32>, memref<4xi32>, memref<4xi32>) -> ()
  gpu.memcpy %y, %device : memref<4xi32>, memref<4xi32>
  affine.store %minus, %both[2] : memref<4xi32>
  func.call @add(%both, %sevens, %both) : (memref<4xi32>, memref<4xi32>, memref<4xi32>) -> ()
  gpu.dealloc %device : memref<4xi32>
  memref.dealloc %temporary : memref<4xi32>
  return
}

func.func private @add(%a: memref<4xi32>, %b: memref<4xi32>, %sum: memref<4xi32>) {
  %c4 = arith.constant 4 : index
  air.herd tile (%i) in (%n=%c4) args(%a=%a, %b=%b, %sum=%sum)
      : memref<4xi32>, memref<4xi32>, memref<4xi32> {
    %0 = memref.load %a[%i] : memref<4xi32>
    %1 = memref.load %b[%i] : memref<4xi32>
    %2 = arith.addi %0, %1 : i32
    memref.store %2, %sum[%i] : memref<4xi32>
  }
  return
}

// Only the second herd reads its lane. The first and the third share private memory with it, and
// the third adds to its output once for each tile. The last, too large for wavefronts, shares none.
func.func private @mixed(%sums: memref<3xindex>, %lanes: memref<3x64xindex>, %count: memref<1xi32>) {
  air.segment args(%sums=%sums, %lanes=%lanes, %count=%count)
      : memref<3xindex>, memref<3x64xindex>, memref<1xi32> {
    %c3 = arith.constant 3 : index
    %c200 = arith.constant 200 : index
    %own = memref.alloc() : memref<2xindex, 2>
    air.herd tile (%i) in (%n=%c3) args(%own=%own) : memref<2xindex, 2> {
      affine.store %i, %own[0] : memref<2xindex, 2>
    }
    air.herd tile (%i) in (%n=%c3) args(%own=%own) : memref<2xindex, 2> {
      %lane = gpu.lane_id
      affine.store %lane, %own[1] : memref<2xindex, 2>
    }
    air.herd tile (%i) in (%n=%c3) args(%own=%own, %sums=%sums, %lanes=%lanes)
        : memref<2xindex, 2>, memref<3xindex>, memref<3x64xindex> {
      %tile = affine.load %own[0] : memref<2xindex, 2>
      %lane = affine.load %own[1] : memref<2xindex, 2>
      %old = memref.load %sums[%i] : memref<3xindex>
      %new = arith.addi %old, %tile : index
      memref.store %new, %sums[%i] : memref<3xindex>
      %both = arith.addi %tile, %lane : index
      memref.store %both, %lanes[%i, %lane] : memref<3x64xindex>
    }
    air.herd tile (%i) in (%n=%c200) args(%count=%count) : memref<1xi32> {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %old = memref.atomic_rmw addi %one, %count[%c0] : (i32, memref<1xi32>) -> i32
    }
  }
  return
}

// Herds of two shapes. A tile that is in both finds what it left in private memory.
func.func private @shapes(%y: memref<2x4xindex>) {
  air.segment args(%y=%y) : memref<2x4xindex> {
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %c99 = arith.constant 99 : index
    %own = memref.alloc() : memref<1xindex, 2>
    affine.store %c99, %own[0] : memref<1xindex, 2>
    air.herd tile (%i, %j) in (%ni=%c4, %nj=%c3) args(%own=%own) : memref<1xindex, 2> {
      %name = affine.apply affine_map<()[i, j] -> (10 * i + j)>()[%i, %j]
      affine.store %name, %own[0] : memref<1xindex, 2>
    }
    air.herd tile (%i, %j) in (%ni=%c2, %nj=%c4) args(%own=%own, %y=%y)
        : memref<1xindex, 2>, memref<2x4xindex> {
      %name = affine.load %own[0] : memref<1xindex, 2>
      memref.store %name, %y[%i, %j] : memref<2x4xindex>
    }
  }
  return
}
