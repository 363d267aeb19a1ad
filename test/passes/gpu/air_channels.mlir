// The put moves ahead of the get that was written first, and both become copies through a queue.
// RUN: occ opt %s --target sm_90 --passes air-to-gpu | filecheck %s

// CHECK-LABEL: func.func @main
// CHECK: %[[QUEUE:.*]] = memref.alloc() : memref<1024xf32>
// CHECK: gpu.launch
// CHECK-NOT: air.
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK: gpu.terminator
// CHECK: memref.dealloc %[[QUEUE]]

air.channel @through [1]

func.func @main(%x: memref<1024xf32>, %y: memref<1024xf32>) {
  %done = air.launch async args(%x=%x, %y=%y) : memref<1024xf32>, memref<1024xf32> {
    %got = air.channel.get async @through[] (%y[] [] []) : (memref<1024xf32>)
    %put = air.channel.put async @through[] (%x[] [] []) : (memref<1024xf32>)
    air.wait_all [%got, %put]
  }
  return
}
