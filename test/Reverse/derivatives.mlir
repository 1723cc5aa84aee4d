// The derivative of each scalar op, and of each reduction, against finite differences.

// RUN: ncd-opt %s --convert-linalg-to-diagram -o %t.math
// RUN: ncd-opt %t.math --diagram-reverse -o %t.reversed
// RUN: ncd-reference %t.math --gradient %t.reversed

!t = tensor<12xf64>

func.func @powers(%x: !t, %y: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = math.exp %x : !t
  %1 = math.exp2 %x : !t
  %2 = math.expm1 %x : !t
  %3 = math.cbrt %x : !t
  %4 = math.absf %x : !t
  %5 = math.erf %x : !t
  %6 = math.erfc %x : !t
  %7 = math.floor %x : !t
  return %0, %1, %2, %3, %4, %5, %6, %7 : !t, !t, !t, !t, !t, !t, !t, !t
}

func.func @waves(%x: !t, %y: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = math.sin %x : !t
  %1 = math.cos %x : !t
  %2 = math.atan %x : !t
  %3 = math.sinh %x : !t
  %4 = math.cosh %x : !t
  %5 = math.tanh %x : !t
  %6 = math.asinh %x : !t
  %7 = arith.negf %x : !t
  return %0, %1, %2, %3, %4, %5, %6, %7 : !t, !t, !t, !t, !t, !t, !t, !t
}

func.func @positive(%x: !t, %y: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t) {
  %p = math.cosh %x : !t
  %0 = math.log %p : !t
  %1 = math.log2 %p : !t
  %2 = math.log10 %p : !t
  %3 = math.log1p %p : !t
  %4 = math.sqrt %p : !t
  %5 = math.rsqrt %p : !t
  %6 = math.acosh %p : !t
  %7 = math.powf %p, %y : !t
  return %0, %1, %2, %3, %4, %5, %6, %7 : !t, !t, !t, !t, !t, !t, !t, !t
}

func.func @small(%x: !t, %y: !t) -> (!t, !t, !t, !t) {
  %s = math.tanh %x : !t
  %0 = math.asin %s : !t
  %1 = math.acos %s : !t
  %2 = math.atanh %s : !t
  %3 = math.tan %s : !t
  return %0, %1, %2, %3 : !t, !t, !t, !t
}

func.func @binary(%x: !t, %y: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = arith.subf %x, %y : !t
  %1 = arith.divf %x, %y : !t
  %2 = arith.remf %x, %y : !t
  %3 = arith.maximumf %x, %y : !t
  %4 = arith.minimumf %x, %y : !t
  %5 = arith.maxnumf %x, %y : !t
  %6 = arith.minnumf %x, %y : !t
  %7 = math.atan2 %x, %y : !t
  %8 = math.copysign %x, %y : !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8 : !t, !t, !t, !t, !t, !t, !t, !t, !t
}

func.func @others(%x: !t, %y: !t) -> (!t, !t, !t) {
  %n = arith.constant dense<3> : tensor<12xi32>
  %low = math.sin %y : !t
  %high = math.cosh %y : !t
  %0 = math.fma %x, %y, %low : !t
  %1 = math.clampf %x to [%low, %high] : !t
  %2 = math.fpowi %x, %n : !t, tensor<12xi32>
  return %0, %1, %2 : !t, !t, !t
}

!rows = !diagram.array<[i: 30, j: 3], f64>
!row = !diagram.array<[i: 30], f64>

// Rows of small integers have no zero, one zero or several.
func.func @product(%x: !rows {test.range = [-1, 2]}) -> !row {
  %p = diagram.reduce mul %x over [j] : !rows -> !row
  return %p : !row
}

// This maximum does not cancel, so it must carry a gradient.
func.func @shifted(%x: !rows) -> !row {
  %top = diagram.reduce max %x over [j] : !rows -> !row
  %e = diagram.map (%a = %x, %m = %top) : !rows, !row -> !rows {
    %d = arith.subf %a, %m : f64
    %r = math.exp %d : f64
    diagram.yield %r : f64
  }
  %sum = diagram.reduce add %e over [j] : !rows -> !row
  return %sum : !row
}
