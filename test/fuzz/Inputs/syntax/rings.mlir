module attributes {ncd.gpu = "h100", ncd.shared_bytes = 232448 : i64, ncd.sms = 132 : i64, ncd.target = "sm_90a"} {
  func.func @f(%arg0: memref<100x?xf16> {ncd.axes = ["m", "k"]}, %arg1: memref<?x32xf16> {ncd.axes = ["k", "n"]}) -> memref<100x32xf32> {
    %c1 = arith.constant 1 : index
    %dim = memref.dim %arg0, %c1 : memref<100x?xf16>
    %c0 = arith.constant 0 : index
    %dim_0 = memref.dim %arg1, %c0 : memref<?x32xf16>
    %0 = arith.cmpi eq, %dim, %dim_0 : index
    cf.assert %0, "axis 'k' needs size(k of argument 0) = size(k of argument 1)"
    %alloc = memref.alloc() : memref<100x32xf32>
    %c2 = arith.constant 2 : index
    tile.kernel "product" grid(%c2) attributes {arch = 90 : i64, shared_limit = 232448 : i64, sms = 132 : i64, stages = 2 : i64, warps = 4 : i64} {
    ^bb0(%arg2: index):
      %1 = tile.alloc at 32768 : !tile.buffer<256x32xf16, swizzle 64, slots 2>
      %2 = tile.ring at 65536 : !tile.ring<2, signalled>
      tile.roles producer {
        %3 = affine.apply affine_map<()[s0] -> (s0 ceildiv 256)>()[%dim]
        scf.for %arg3 = %c0 to %3 step %c1 {
          %4 = tile.acquire %2 {bytes = 16384 : i64} : !tile.ring<2, signalled>
          %5 = tile.slot %1[%4] : !tile.buffer<256x32xf16, swizzle 64, slots 2>
          tile.copy  tma %arg1[%arg3, %dim_0 : index, index] at affine_map<(d0, d1)[s0, s1] -> (d0 + s0 * 256, d1)> where affine_set<(d0, d1)[s0, s1] : (-(d0 + s0 * 256) + s1 - 1 >= 0)> to %5 : memref<?x32xf16> -> !tile.buffer<256x32xf16, swizzle 64>
        }
      } consumer {
        %cst = arith.constant 0.000000e+00 : f32
        %3 = affine.apply affine_map<()[s0] -> (s0 ceildiv 256)>()[%dim]
        %4 = tile.splat %cst : tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>>
        %5 = scf.for %arg3 = %c0 to %3 step %c1 iter_args(%arg4 = %4) -> (tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>>) {
          %6 = tile.alloc at 0 : !tile.buffer<64x256xf16, swizzle 128>
          tile.barrier
          tile.copy  threads %arg0[%arg2, %arg3, %dim : index, index, index] at affine_map<(d0, d1)[s0, s1, s2] -> (d0 + s0 * 64, d1 + s1 * 256)> where affine_set<(d0, d1)[s0, s1, s2] : (-(d0 + s0 * 64) + 99 >= 0, -(d1 + s1 * 256) + s2 - 1 >= 0)> to %6 {layout = #tile.layout<[warp 4, reg 16], [lane 32, reg 8]>} : memref<100x?xf16> -> !tile.buffer<64x256xf16, swizzle 128>
          %7 = tile.await %2 : !tile.ring<2, signalled>
          %8 = tile.slot %1[%7] : !tile.buffer<256x32xf16, swizzle 64, slots 2>
          tile.barrier fence
          %9 = tile.start %6, %8 onto %arg4 : !tile.buffer<64x256xf16, swizzle 128>, !tile.buffer<256x32xf16, swizzle 64>, tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>> -> <tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>>>
          %10 = tile.finish %9 before 0 : !tile.pending<tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>>>
          tile.release %2[%7] : !tile.ring<2, signalled>
          scf.yield %10 : tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>>
        }
        tile.store %5 to %alloc[%arg2 : index] at affine_map<(d0, d1)[s0] -> (d0 + s0 * 64, d1)> where affine_set<(d0, d1)[s0] : (-(d0 + s0 * 64) + 99 >= 0)> : tensor<64x32xf32, #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 4]>> -> memref<100x32xf32>
      }
    }
    return %alloc : memref<100x32xf32>
  }
}
