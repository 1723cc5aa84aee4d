// A front end's marks change a derivative, and do not outlive reverse mode.
// RUN: ncd-opt %s --diagram-reverse | sed 's/!diagram.array//g' \
// RUN:   | FileCheck %s --implicit-check-not 'ncd.{{detached|first|wide}}'

!v = !diagram.array<[i: 8], f32>
// CHECK-LABEL: @detached
// CHECK: arith.mulf
// CHECK-NOT: arith.addf
func.func @detached(%x: !v) -> !v {
  %y = diagram.map (%a = %x) : !v -> !v {
    %c = arith.bitcast %a {ncd.detached} : f32 to f32
    %p = arith.mulf %a, %c : f32
    diagram.yield %p : f32
  }
  return %y : !v
}

// CHECK-LABEL: @first
// CHECK: diagram.reduce min {{.*}} <[], i64>
// CHECK-NOT: arith.divf
func.func @first(%x: !v) -> !diagram.array<[], f32> {
  %m = diagram.reduce max %x over [i] {ncd.first} : !v -> !diagram.array<[], f32>
  return %m : !diagram.array<[], f32>
}

!a = !diagram.array<[m: 16, k: 16], f16>
!b = !diagram.array<[k: 16, n: 16], f16>
!c = !diagram.array<[m: 16, n: 16], f32>
// CHECK-LABEL: @wide
// CHECK-COUNT-2: diagram.contract {{.*}} : <[m: 16, n: 16], f32>,
func.func @wide(%a: !a, %b: !b) -> !c {
  %c = diagram.contract %a, %b over [k] {ncd.wide} : !a, !b -> !c
  return %c : !c
}
