func.func @reverse(%x: memref<64xf32>, %y: memref<64xf32>) {
  air.segment args(%x=%x, %y=%y) : memref<64xf32>, memref<64xf32> {
    %c64 = arith.constant 64 : index
    %shared = memref.alloc() : memref<64xf32, 1>
    air.dma_memcpy_nd (%shared[] [] [], %x[] [] []) : (memref<64xf32, 1>, memref<64xf32>)
    air.herd tile (%i) in (%n=%c64) args(%y=%y, %shared=%shared) : memref<64xf32>, memref<64xf32, 1> {
      %value = affine.load %shared[63 - %i] : memref<64xf32, 1>
      affine.store %value, %y[%i] : memref<64xf32>
    }
  }
  return
}
