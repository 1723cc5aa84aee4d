// Rows of dynamic length get a kernel for when they are multiples of 16 bytes, and one for when not.
// RUN: ncd compile %s --target sm_90a --pin m=64,n=64,k=64,warps=4,stages=2,splits=1 --emit ptx | FileCheck %s
// CHECK: .entry product(
// CHECK: cp.async.bulk.tensor
// CHECK: .entry product_unaligned(
// CHECK-NOT: cp.async

// DEFINE: %{run} = ncd run %s --device sim --pin m=64,n=64,k=64,warps=4,stages=2,splits=1 --report %t.json
// RUN: %{run} --target sm_90a --size m=70,n=136,k=72 && FileCheck %s --check-prefix WIDE < %t.json
// RUN: %{run} --target sm_80 --size m=70,n=136,k=72 && FileCheck %s --check-prefix WIDE < %t.json
// RUN: %{run} --target sm_90a --size m=70,n=132,k=72 && FileCheck %s --check-prefix NARROW < %t.json
// RUN: %{run} --target sm_80 --size m=70,n=136,k=71 && FileCheck %s --check-prefix NARROW < %t.json
// WIDE: "product"
// NARROW: "product_unaligned"

!mk = !diagram.array<[m: ?, k: ?], f16>
!kn = !diagram.array<[k: ?, n: ?], f16>
!mn = !diagram.array<[m: ?, n: ?], f32>
func.func @product(%a: !mk, %b: !kn) -> !mn {
  %c = diagram.contract %a, %b over [k] : !mk, !kn -> !mn
  return %c : !mn
}
