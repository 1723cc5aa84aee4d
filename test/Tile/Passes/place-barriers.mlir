// RUN: ncd-opt %s --tile-place-barriers | FileCheck %s --implicit-check-not tile.barrier

!tile = tensor<64x64xf16, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 8]>>
!sums = tensor<64x64xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 8]>>
!buffer = !tile.buffer<64x64xf16, swizzle 128>

// CHECK-LABEL: func.func @straight
func.func @straight(%number: f16) {
  tile.kernel "k" grid() attributes {target = "sm_90a", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %x = tile.splat %number : !tile
    %a = tile.alloc at 0 : !buffer
    %b = tile.alloc at 8192 : !buffer
    %reused = tile.alloc at 0 : !buffer

    // Buffers that lie apart share one barrier, and reads need none between them.
    // CHECK-COUNT-2: tile.write
    // CHECK-NEXT: tile.barrier{{$}}
    // CHECK-COUNT-2: tile.read
    tile.write %x to %a : !tile -> !buffer
    tile.write %x to %b : !tile -> !buffer
    %y = tile.read %a : !buffer -> !tile
    %z = tile.read %b : !buffer -> !tile

    // Another buffer in the same place waits for those reads.
    // CHECK-NEXT: tile.barrier{{$}}
    // CHECK-NEXT: tile.write
    tile.write %z to %reused : !tile -> !buffer

    // wgmma reads through another proxy than the threads wrote.
    // CHECK-NEXT: tile.barrier fence
    // CHECK-NEXT: tile.start
    %c = tile.start %reused, %reused : !buffer, !buffer -> !tile.pending<!sums>
  }
  return
}

// A step's write waits for the read of the step before.
// CHECK-LABEL: func.func @loop
// CHECK: scf.for
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.write
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.read
func.func @loop(%number: f16, %steps: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  tile.kernel "k" grid() attributes {target = "sm_90a", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %x = tile.splat %number : !tile
    %a = tile.alloc at 0 : !buffer
    scf.for %step = %c0 to %steps step %c1 {
      tile.write %x to %a : !tile -> !buffer
      %y = tile.read %a : !buffer -> !tile
    }
  }
  return
}

// What is written before a loop costs one barrier, and not one in each step.
// CHECK-LABEL: func.func @invariant
// CHECK: tile.barrier
// CHECK-NEXT: scf.for
func.func @invariant(%number: f16, %steps: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  tile.kernel "k" grid() attributes {target = "sm_90a", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %x = tile.splat %number : !tile
    %a = tile.alloc at 0 : !buffer
    tile.write %x to %a : !tile -> !buffer
    scf.for %step = %c0 to %steps step %c1 {
      %y = tile.read %a : !buffer -> !tile
    }
  }
  return
}

// A store over what the block has loaded waits for the other threads' loads.
// CHECK-LABEL: func.func @in_place
func.func @in_place(%a: memref<64x64xf16>, %b: memref<64x64xf16>, %count: memref<f32>) {
  tile.kernel "k" grid() attributes {target = "sm_90a", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    // Each thread stores where it has loaded, or to another array.
    // CHECK: tile.load
    // CHECK-COUNT-2: tile.store
    %x = tile.load %a at affine_map<(i, j) -> (i, j)> : memref<64x64xf16> -> !tile
    tile.store %x to %a at affine_map<(i, j) -> (i, j)> : !tile -> memref<64x64xf16>
    tile.store %x to %b at affine_map<(i, j) -> (j, i)> : !tile -> memref<64x64xf16>

    // CHECK-NEXT: tile.barrier
    // CHECK-NEXT: tile.store
    tile.store %x to %a at affine_map<(i, j) -> (j, i)> : !tile -> memref<64x64xf16>

    // Every thread loads a scalar.
    // CHECK-NEXT: memref.load
    // CHECK-NEXT: tile.barrier
    // CHECK-NEXT: memref.store
    %n = memref.load %count[] : memref<f32>
    memref.store %n, %count[] : memref<f32>
  }
  return
}
