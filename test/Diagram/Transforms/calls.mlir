// RUN: ncd-reference %s | FileCheck %s
// RUN: ncd-opt %s | ncd-opt --diagram-decompose --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=IR --implicit-check-not=diagram.call --implicit-check-not=private

!x = !diagram.array<[x: ?], i32>
!y = !diagram.array<[y: ?], i32>
!yr = !diagram.array<[y: ?, r: 2], i32>

func.func private @pair_sums(%in: !x) -> !y {
  diagram.axis y = size(x) floordiv 2
  %pairs = diagram.view %in [x = 2 * y + r] : !x -> !yr
  %out = diagram.reduce add %pairs over [r] : !yr -> !y
  return %out : !y
}

!fours = !diagram.array<[r: 2, n: 4], i32>
!twos = !diagram.array<[r: 2, y: 2], i32>
!ones = !diagram.array<[one: 1, y: 2], i32>

// The sizes differ between the calls, and the caller's `r` is not the callee's.
// CHECK: sizes: 3 7 11 15
// CHECK-NEXT: sizes: 14 22
// IR: diagram.reduce {{.*}} loc(callsite("pair_sums"({{.*}}) at
func.func @sizes() -> (!twos, !ones) {
  %in = diagram.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : tensor<2x4xi32> -> !fours
  %a = diagram.call @pair_sums(%in) [x = n] : !fours -> !twos
  %b = diagram.call @pair_sums(%a) [x = r, y = one] : !twos -> !ones
  return %a, %b : !twos, !ones
}

!two = !diagram.array<[y: 2], i32>
!one = !diagram.array<[], i32>

func.func private @plus_total(%a: !one, %b: !y) -> !one {
  %total = diagram.reduce add %b over [y] : !y -> !one
  %out = diagram.map (%p = %a, %q = %total) : !one, !one -> !one {
    %sum = arith.addi %p, %q : i32
    diagram.yield %sum : i32
  }
  return %out : !one
}

// One axis is broadcast for the first operand, and reduced for the second.
// CHECK: two_roles: 12 21
func.func @two_roles() -> !two {
  %in = diagram.constant dense<[1, 10]> : tensor<2xi32> -> !two
  %out = diagram.call @plus_total(%in, %in) : !two, !two -> !two
  return %out : !two
}
