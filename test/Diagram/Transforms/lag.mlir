// A running maximum may lag only if no result would show it.
// RUN: ncd-opt %s --diagram-fuse=sms=1 --diagram-stream | FileCheck %s --implicit-check-not ncd.may_lag
// RUN: ncd-opt %s --ncd-to-tiles="sms=1 pin=x=16" -o %t && ncd-reference %s --against %t --tolerance 1e-4

!qd = !diagram.array<[q: 32, d: 16], f16>
!xd = !diagram.array<[x: ?, d: 16], f16>
!qx = !diagram.array<[q: 32, x: ?], f32>
!q = !diagram.array<[q: 32], f32>

func.func private @statistics(%s: !qx) -> (!q, !q) {
  %m = diagram.reduce max %s over [x] : !qx -> !q
  %p = diagram.map (%a = %s, %b = %m) : !qx, !q -> !qx {
    %d = arith.subf %a, %b : f32
    %r = math.exp %d : f32
    diagram.yield %r : f32
  }
  %z = diagram.reduce add %p over [x] : !qx -> !q
  return %m, %z : !q, !q
}

// CHECK-LABEL: func @log_sum_exp(
// CHECK: arith.maximumf {{.*}} {ncd.may_lag}
func.func @log_sum_exp(%q: !qd, %k: !xd) -> !q {
  %s = diagram.contract %q, %k over [d] : !qd, !xd -> !qx
  %m, %z = diagram.call @statistics(%s) : !qx -> !q, !q
  %l = diagram.map (%a = %m, %b = %z) : !q, !q -> !q {
    %log = math.log %b : f32
    %r = arith.addf %a, %log : f32
    diagram.yield %r : f32
  }
  return %l : !q
}

// CHECK-LABEL: func @in_the_wrong_base(
func.func @in_the_wrong_base(%q: !qd, %k: !xd) -> !q {
  %s = diagram.contract %q, %k over [d] : !qd, !xd -> !qx
  %m, %z = diagram.call @statistics(%s) : !qx -> !q, !q
  %l = diagram.map (%a = %m, %b = %z) : !q, !q -> !q {
    %log = math.log2 %b : f32
    %r = arith.addf %a, %log : f32
    diagram.yield %r : f32
  }
  return %l : !q
}

// CHECK-LABEL: func @sum_alone(
func.func @sum_alone(%q: !qd, %k: !xd) -> !q {
  %s = diagram.contract %q, %k over [d] : !qd, !xd -> !qx
  %m, %z = diagram.call @statistics(%s) : !qx -> !q, !q
  return %z : !q
}

// CHECK-LABEL: func @chosen_by_the_maximum(
func.func @chosen_by_the_maximum(%q: !qd, %k: !xd) -> !q {
  %s = diagram.contract %q, %k over [d] : !qd, !xd -> !qx
  %m, %z = diagram.call @statistics(%s) : !qx -> !q, !q
  %l = diagram.map (%a = %m, %b = %z) : !q, !q -> !q {
    %log = math.log %b : f32
    %sum = arith.addf %a, %log : f32
    %limit = arith.constant 5.0 : f32
    %high = arith.cmpf ogt, %a, %limit : f32
    %r = arith.select %high, %sum, %limit : f32
    diagram.yield %r : f32
  }
  return %l : !q
}
