// linalg's products take neither bits nor indices, but a diagram's do.
// RUN: ncd run %s --device sim | FileCheck %s
// RUN: sed 's/i1>/index>/' %s | ncd run - --device sim | FileCheck %s
// CHECK: result 0 matches the unfused program: it is within 0 of

!mk = !diagram.array<[m: 20, k: 17], i1>
!kn = !diagram.array<[k: 17, n: 24], i1>
!mn = !diagram.array<[m: 20, n: 24], i1>

func.func @product(%a: !mk, %b: !kn) -> !mn {
  %c = diagram.contract %a, %b over [k] : !mk, !kn -> !mn
  return %c : !mn
}
