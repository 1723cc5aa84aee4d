// What is not a tile kernel is refused, at the op that is to blame.
// RUN: ncd-opt %s --ncd-tiles-to-nvvm=target=sm_80 --split-input-file --verify-diagnostics
// RUN: echo | not ncd-opt --ncd-tiles-to-nvvm 2>&1 | FileCheck %s --check-prefix NONE
// RUN: echo | not ncd-opt --ncd-tiles-to-nvvm=target=sm_70 2>&1 | FileCheck %s --check-prefix UNKNOWN

// NONE: error: no target
// UNKNOWN: error: unknown target 'sm_70'; the targets are sm_80, sm_89, sm_90a, sm_120

func.func @untiled(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32>
  // expected-error @+1 {{result 0 is not written by a kernel}}
  return %y : tensor<8xf32>
}

// -----

func.func @unpadded(%x: tensor<100xf32>) -> tensor<128xf32> {
  %empty = tensor.empty() : tensor<128xf32>
  %y = scf.forall (%i) = (0) to (100) step (64) shared_outs(%out = %empty) -> tensor<128xf32> {
    %n = affine.min affine_map<(i) -> (64, 100 - i)>(%i)
    %t = tensor.extract_slice %x[%i] [%n] [1] : tensor<100xf32> to tensor<?xf32>
    %u = math.exp %t : tensor<?xf32>
    scf.forall.in_parallel {
      // expected-error @+1 {{a kernel stores a static tile of rank 1 or 2}}
      tensor.parallel_insert_slice %u into %out[%i] [%n] [1] : tensor<?xf32> into tensor<128xf32>
    }
  }
  return %y : tensor<128xf32>
}

// -----

func.func @half_written(%x: tensor<128xf32>) -> tensor<128xf32> {
  // expected-error @+1 {{the blocks may leave part of result 0 as it was}}
  %y = scf.forall (%i) = (0) to (64) step (32) shared_outs(%out = %x) -> tensor<128xf32> {
    %t = arith.constant dense<1.0> : tensor<32xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t into %out[%i] [32] [1] : tensor<32xf32> into tensor<128xf32>
    }
  }
  return %y : tensor<128xf32>
}

// -----

func.func @too_many_warps(%out: memref<f32>) {
  // expected-error @+1 {{a block has 1 to 32 warps, not 33}}
  scf.forall (%i) in (1) {
    %one = arith.constant 1.0 : f32
    memref.store %one, %out[] : memref<f32>
  } {ncd.warps = 33}
  return
}

// -----

func.func @not_associative(%out: memref<f32>) {
  scf.forall (%i) in (1) {
    %x = arith.constant dense<1.0> : tensor<8xf32>
    %one = arith.constant 1.0 : f32
    %start = tensor.from_elements %one : tensor<f32>
    // expected-error @+1 {{a reduction must combine one tile with one add}}
    %r = linalg.reduce { arith.subf } ins(%x : tensor<8xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %s = tensor.extract %r[] : tensor<f32>
    memref.store %s, %out[] : memref<f32>
  }
  return
}

// -----

func.func @odd_type(%out: memref<i7>) {
  scf.forall (%i) in (1) {
    // expected-error @+1 {{kernels do not support the type 'i7'}}
    %x = arith.index_cast %i : index to i7
    memref.store %x, %out[] : memref<i7>
  }
  return
}

// -----

func.func @counted(%counts: memref<4xi32>, %out: memref<4xi32>) {
  %one = arith.constant 1 : i32
  scf.forall (%i) in (4) {
    // expected-error @+1 {{only be tested for equality with a constant}}
    %earlier = memref.atomic_rmw addi %one, %counts[%i] : (i32, memref<4xi32>) -> i32
    memref.store %earlier, %out[%i] : memref<4xi32>
  }
  return
}
