// RUN: ncd-opt %s --diagram-decompose -o %t
// RUN: sed 's/!diagram.array//g' %t | FileCheck %s --implicit-check-not=diagram.scatter \
// RUN:   --implicit-check-not=diagram.concat
// RUN: ncd-reference %s --against %t --exact --tolerance 1e-12

!m = !diagram.array<[m: ?], f32>
!hd = !diagram.array<[h: ?, d: ?], f32>

// The converse of a reshape is a reshape, whatever the sizes.
// CHECK-LABEL: @reshapes
// CHECK: diagram.view %arg0 [h = m floordiv size(d), d = m mod size(d)]
// CHECK-NEXT: diagram.view %{{.*}} [m = h * size(d) + d]
// CHECK-NEXT: return
func.func @reshapes(%x: !hd {test.shape = [3, 4]}) -> (!m, !hd) {
  diagram.axis m = size(h) * size(d)
  %no_m = diagram.constant 0.0 : f32 -> !m
  %no_hd = diagram.constant 0.0 : f32 -> !hd
  %merged = diagram.scatter add %x into %no_m [m = h * size(d) + d] : !hd, !m
  %split = diagram.scatter add %merged into %no_hd [h = m floordiv size(d), d = m mod size(d)] : !m, !hd
  return %merged, %split : !m, !hd
}

!i = !diagram.array<[i: 11], f32>
!y = !diagram.array<[y: 5], f32>
!yr = !diagram.array<[y: 5, r: 3], f32>

// CHECK-LABEL: @slice
// CHECK-NEXT: diagram.view %arg0 [y = i - 4] fill 2.5
// CHECK-NEXT: return
func.func @slice(%x: !y) -> !i {
  %base = diagram.constant 2.5 : f32 -> !i
  %out = diagram.scatter %x into %base [i = y + 4] : !y, !i
  return %out : !i
}

// Three taps at stride 2 reach each place at most twice.
// CHECK-LABEL: @window
// CHECK-NEXT: diagram.view %arg0 {{.*}} -> <[i: 11, [[TURN:.*]]: 2], f32>
// CHECK-NEXT: diagram.reduce add %{{.*}} over [[[TURN]]]
// CHECK-NEXT: return
func.func @window(%x: !yr) -> !i {
  %zero = diagram.constant 0.0 : f32 -> !i
  %out = diagram.scatter add %x into %zero [i = 2 * y + r - 1] : !yr, !i
  return %out : !i
}

!yc = !diagram.array<[y: 5, c: 4], f32>
!rc = !diagram.array<[r: 3, c: 4], f32>

// A transposed convolution is one contraction, with an axis for the phase.
// CHECK-LABEL: @transposed
// CHECK-COUNT-2: diagram.view
// CHECK-NEXT: diagram.contract {{.*}} -> <[{{.*}}: 6, {{.*}}: 2], f32>
// CHECK-NEXT: diagram.view
// CHECK-NEXT: return
func.func @transposed(%x: !yc, %w: !rc) -> !i {
  %zero = diagram.constant 0.0 : f32 -> !i
  %spread = diagram.contract %x, %w over [c] : !yc, !rc -> !yr
  %out = diagram.scatter add %spread into %zero [i = 2 * y + r - 1] : !yr, !i
  return %out : !i
}

!at = !diagram.array<[], i32>
!ids = !diagram.array<[y: 5], i32>

// An offset from data needs no search.
// CHECK-LABEL: @append
// CHECK-NOT: diagram.reduce
// CHECK: return
func.func @append(%x: !y, %base: !i, %at: !at {test.range = [8, 8]}) -> !i {
  %out = diagram.scatter %x into %base [i = %at + y] : !y, !i, !at
  return %out : !i
}

func.func @collisions(%x: !y, %w: !yr, %base: !i, %ids: !ids {test.range = [-1, 1]})
    -> (!i, !i, !i, !i, !i) {
  %a = diagram.scatter %x into %base [i = %ids] : !y, !i, !ids
  %b = diagram.scatter add %w into %base [i = %ids * 2 + r] : !yr, !i, !ids
  %c = diagram.scatter %w into %base [i = 9 - y - 2 * r] : !yr, !i
  %d = diagram.scatter add %w into %base [i = (3 * y + r + 1) floordiv 2] : !yr, !i
  %e = diagram.scatter add %w into %base [i = (y - r) mod 4 * 3 + y ceildiv 2] : !yr, !i
  return %a, %b, %c, %d, %e : !i, !i, !i, !i, !i
}

!cn = !diagram.array<[c: 4, n: ?], f32>
!kc = !diagram.array<[k: ?, c: 4], f32>

func.func @join(%a: !yc, %b: !cn) -> !kc {
  %all = diagram.concat %a, %b, %a along [y, n, y] into k : !yc, !cn, !yc -> !kc
  return %all : !kc
}
