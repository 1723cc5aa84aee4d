// RUN: ncd-opt %s --tile-choose-units | FileCheck %s --check-prefixes CHECK,AMPERE -DUNIT=mma
// RUN: sed s/sm_80/sm_90a/ %s | ncd-opt --tile-choose-units \
// RUN:   | FileCheck %s --check-prefixes CHECK,HOPPER -DUNIT=wgmma

#at = affine_map<(i, j) -> (i, j)>
!sums = tensor<64x64xf32>

// A loaded operand goes through shared memory, and its transposition becomes the product's.
// CHECK-LABEL: func.func @halves
// CHECK: tile.copy threads
// CHECK-NEXT: %[[A:.*]] = tile.read
// CHECK-NEXT: tile.contract [[UNIT]] %[[A]], %[[A]] transposed {{.*}}unit = "[[UNIT]]"
func.func @halves(%x: memref<64x32xf16>, %y: memref<64x64xf32>) {
  tile.kernel "k" grid() attributes {target = "sm_80", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %a = tile.load %x at #at : memref<64x32xf16> -> tensor<64x32xf16>
    %b = tile.transpose %a : tensor<64x32xf16> -> tensor<32x64xf16>
    %c = tile.contract fma %a, %b : tensor<64x32xf16>, tensor<32x64xf16> -> !sums
    tile.store %c to %y at #at : !sums -> memref<64x64xf32>
  }
  return
}

// fp8 is widened where it has no instruction. Native sums are added outside the tensor cores.
// CHECK-LABEL: func.func @fp8
// CHECK: %[[OLD:.*]] = tile.load
// AMPERE: %[[WIDE:.*]] = arith.extf {{.*}} to tensor<64x32xf16>
// AMPERE: tile.contract mma %[[WIDE]], %[[WIDE]] transposed onto %[[OLD]]
// HOPPER: %[[NEW:.*]] = tile.contract wgmma %[[A:.*]], %[[A]] transposed {{{.*}} : tensor<64x32xf8E4M3FN>
// HOPPER-NEXT: arith.addf %[[OLD]], %[[NEW]]
func.func @fp8(%x: memref<64x32xf8E4M3FN>, %y: memref<64x64xf32>) {
  tile.kernel "k" grid() attributes {target = "sm_80", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %old = tile.load %y at #at : memref<64x64xf32> -> !sums
    %a = tile.load %x at #at : memref<64x32xf8E4M3FN> -> tensor<64x32xf8E4M3FN>
    %c = tile.contract fma %a, %a transposed onto %old
        : tensor<64x32xf8E4M3FN>, tensor<64x32xf8E4M3FN>, !sums -> !sums
    tile.store %c to %y at #at : !sums -> memref<64x64xf32>
  }
  return
}

// An i8 operand whose rows do not run along K is transposed.
// CHECK-LABEL: func.func @bytes
// CHECK: %[[A:.*]] = tile.read
// CHECK-NEXT: %[[TURNED:.*]] = tile.transpose %[[A]]
// CHECK-NEXT: tile.contract [[UNIT]] %[[A]], %[[TURNED]] transposed
func.func @bytes(%x: memref<64x64xi8>, %y: memref<64x64xi32>) {
  tile.kernel "k" grid() attributes {target = "sm_80", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %a = tile.load %x at #at : memref<64x64xi8> -> tensor<64x64xi8>
    %c = tile.contract fma %a, %a : tensor<64x64xi8>, tensor<64x64xi8> -> tensor<64x64xi32>
    tile.store %c to %y at #at : tensor<64x64xi32> -> memref<64x64xi32>
  }
  return
}

// No instruction takes a K of 24 halves, nor f32 without leave to round it.
// CHECK-LABEL: func.func @unfit
// CHECK-COUNT-2: tile.contract fma
func.func @unfit(%x: memref<64x24xf16>, %y: memref<64x64xf32>) {
  tile.kernel "k" grid() attributes {target = "sm_80", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %a = tile.load %x at #at : memref<64x24xf16> -> tensor<64x24xf16>
    %b = tile.contract fma %a, %a transposed : tensor<64x24xf16>, tensor<64x24xf16> -> !sums
    %c = tile.contract fma %b, %b : !sums, !sums -> !sums
    tile.store %c to %y at #at : !sums -> memref<64x64xf32>
  }
  return
}

// Neighbours that read one word share its copy. A guard that parts them stops that at four.
// CHECK-LABEL: func.func @packed
// CHECK: tile.read {{.*}} !tile.buffer<64x8xi32, swizzle 32> -> tensor<64x64xi32>
// CHECK: tile.read {{.*}} !tile.buffer<16x64xi32, swizzle 128> -> tensor<64x64xi32>
// CHECK-NEXT: tile.transpose
#words = affine_map<(i, j) -> (i, j floordiv 8)>
func.func @packed(%x: memref<64x8xi32>, %y: memref<64x64xi32>) {
  tile.kernel "k" grid() attributes {target = "sm_80", warps = 4, stages = 2, sms = 2, shared_limit = 99000} {
    %a = tile.load %x at #words : memref<64x8xi32> -> tensor<64x64xi32>
    %b = tile.load %x at #words where affine_set<(i, j) : (59 - j >= 0)>
        : memref<64x8xi32> -> tensor<64x64xi32>
    %c = arith.addi %a, %b : tensor<64x64xi32>
    tile.store %c to %y at #at : tensor<64x64xi32> -> memref<64x64xi32>
  }
  return
}
