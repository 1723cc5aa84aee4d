// The first row sums nothing, so its quotient is 0/0. That NaN is the math's
// own, and the repair stays idle.

// RUN: ncd run %s --size q=100 --size x=100 --device=sim --report %t.json
// RUN: %python -c "import json, sys; *_, check, last = json.load(sys.stdin)['kernels']; print(check['name'], last['counted'])" \
// RUN:   < %t.json | FileCheck %s

// CHECK: _check0 {{.*}}'global_write_bytes': 0,

!rows    = !diagram.array<[q: ?], f32>
!columns = !diagram.array<[x: ?], f32>
!pairs   = !diagram.array<[q: ?, x: ?], f32>
!qs      = !diagram.array<[q: ?], i64>
!xs      = !diagram.array<[x: ?], i64>

func.func @normalised(%a: !rows, %b: !columns) -> !rows {
  %qs = diagram.index : !qs
  %xs = diagram.index : !xs
  %w = diagram.map (%late = %a, %early = %b, %i = %qs, %j = %xs) : !rows, !columns, !qs, !xs -> !pairs {
    %zero = arith.constant 0.0 : f32
    %product = arith.mulf %late, %early : f32
    %seen = arith.cmpi slt, %j, %i : i64
    %masked = arith.select %seen, %product, %zero : f32
    diagram.yield %masked : f32
  }
  %sum = diagram.reduce add %w over [x] : !pairs -> !rows
  %y = diagram.map (%s = %sum) : !rows -> !rows {
    %one = arith.divf %s, %s : f32
    diagram.yield %one : f32
  }
  return %y : !rows
}
