// A tile that is read along one axis and used along the other passes through
// shared memory, so the search must not choose one that is too large for that.
// RUN: split-file %s %t
// RUN: ncd compile %t/values.mlir --gpu rtx4090 --emit ptx | FileCheck %s
// RUN: ncd compile %t/subscripts.mlir --emit ptx | FileCheck %s
// CHECK: .entry f

//--- values.mlir
!column = !diagram.array<[i: 65537, one: 1], f32>
!wide = !diagram.array<[i: 65537, j: 100, k: 100], f32>
func.func @f(%x: !column) -> !wide {
  %y = diagram.view %x [one = k mod 16] : !column -> !wide
  return %y : !wide
}

//--- subscripts.mlir
!table = !diagram.array<[row: ?, i: 17, j: 100], i32>
!ids = !diagram.array<[i: 17, k: 17, j: 100], i8>
!out = !diagram.array<[i: 17, j: 100, k: 17, l: 100], i32>
func.func @f(%table: !table, %ids: !ids) -> !out {
  %y = diagram.gather %table [row = k - 64 + %ids] : !table, !ids -> !out
  return %y : !out
}
