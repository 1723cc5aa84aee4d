// A subloop gives the values of the plain math. The last step of 64 ends inside its second part.
// RUN: split-file %s %t
// RUN: ncd-opt %t/scheduled.mlir --ncd-to-tiles -o %t/tiles.mlir
// RUN: ncd-reference %t/math.mlir --against %t/tiles.mlir --tolerance 1e-5
// RUN: ncd run %t/scheduled.mlir --device sim --target sm_80 --report %t/report.json

// The simulator and the model agree: 3 steps of 64 keys, of which 152 exist.
// RUN: FileCheck %s --check-prefix COUNTS < %t/report.json
// RUN: ncd explain %t/scheduled.mlir --target sm_80 --json | FileCheck %s --check-prefix COUNTS
// COUNTS-DAG: "global_read_bytes": 19456
// COUNTS-DAG: "tensor_flops": 393216

// RUN: sed 's/u_k = 16/u_k = 48/' %t/scheduled.mlir | not ncd-opt 2>&1 | FileCheck %s --check-prefix UNEVEN
// UNEVEN: a subloop needs 2 to 16 equal parts of at least 2 elements, not 64 by 48
// RUN: sed 's/u_k = 16/u_k = ?/' %t/scheduled.mlir | not ncd-opt 2>&1 | FileCheck %s --check-prefix OPEN
// OPEN: a subloop needs both sizes pinned
// RUN: sed 's|// between|%%early = diagram.contract %%left, %%right over [k] : !left, !right -> !sum|' %t/scheduled.mlir \
// RUN:   | not ncd-opt 2>&1 | FileCheck %s --check-prefix OUTSIDE
// OUTSIDE: has axis 'k' outside its subloop, where only transfers may

//--- math.mlir
!mk = !diagram.array<[m: 32, k: 152], f16>
!nk = !diagram.array<[n: 32, k: 152], f16>
!mn = !diagram.array<[m: 32, n: 32], f32>
func.func @product(%a: !mk, %b: !nk) -> !mn {
  %c = diagram.contract %a, %b over [k] : !mk, !nk -> !mn
  return %c : !mn
}

//--- scheduled.mlir
!mk = !diagram.array<[m: 32, k: 152], f16>
!nk = !diagram.array<[n: 32, k: 152], f16>
!mn = !diagram.array<[m: 32, n: 32], f32>
!left = !diagram.array<[m: 32, k: 152], f16, shared>
!right = !diagram.array<[n: 32, k: 152], f16, shared>
!sum = !diagram.array<[m: 32, n: 32], f32, registers>
func.func @product(%a: !mk, %b: !nk) -> !mn {
  %c = diagram.kernel "product" [s_k = 64, u_k = 16, warps = 2, stages = 2] -> (%out: !mn) {
    diagram.group [m: 32 by 32] {
      %zero = diagram.constant 0.0 : f32 -> !sum
      %total = diagram.stream [k: 152 by s_k] (%before = %zero) : !sum {
        %left = diagram.transfer %a : !mk -> !left
        %right = diagram.transfer %b : !nk -> !right
        // between
        %after = diagram.stream [k: 152 by u_k] (%sum = %before) : !sum {
          %part = diagram.contract %left, %right over [k] : !left, !right -> !sum
          %next = diagram.map (%x = %sum, %y = %part) : !sum, !sum -> !sum {
            %z = arith.addf %x, %y : f32
            diagram.yield %z : f32
          }
          diagram.yield %next : !sum
        }
        diagram.yield %after : !sum
      }
      diagram.transfer_back %total into %out : !sum, !mn
    }
  }
  return %c : !mn
}
