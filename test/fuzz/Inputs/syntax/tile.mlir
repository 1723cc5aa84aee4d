
func.func @widths(%a: memref<64x256xf32>, %b: memref<64x262xf32>, %c: memref<64x?xf32>,
                  %out: memref<128xf32>) {
  %n = arith.constant 2 : index
  tile.kernel "aligned" grid(%n) attributes {arch = 80, sms = 1, shared_limit = 1024, stages = 1, warps = 1} {
  ^bb0(%r: index):
    %x = tile.load %a[%r : index] at affine_map<(i)[r] -> (r, r * 4 + i)> : memref<64x256xf32> -> tensor<128xf32>
    tile.store %x to %out at affine_map<(i) -> (i)> : tensor<128xf32> -> memref<128xf32>
  return
}
