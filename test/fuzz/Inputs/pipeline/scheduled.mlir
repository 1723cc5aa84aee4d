// must compile
!mk = !diagram.array<[m: 100, k: ?], f16>
!kn = !diagram.array<[k: ?, n: 32], f16>
!mn = !diagram.array<[m: 100, n: 32], f32>
!left = !diagram.array<[m: 100, k: ?], f16, shared>
!right = !diagram.array<[k: ?, n: 32], f16, shared>
!sum = !diagram.array<[m: 100, n: 32], f32, registers>
func.func @f(%x: !mk, %w: !kn) -> !mn {
  %y = diagram.kernel "product" [g_m = 64, s_k = ?, warps = 4, stages = 2] -> (%out : !mn) {
    diagram.group [m: 100 by g_m] {
      %zero = diagram.constant 0.0 : f32 -> !sum
      %all = diagram.stream [k: ? by s_k] (%acc = %zero) : !sum {
        %l = diagram.transfer %x [k = k + 0] : !mk -> !left
        %r = diagram.transfer %w : !kn -> !right
        %p = diagram.contract %l, %r over [k] : !left, !right -> !sum
        %next = diagram.map (%a = %acc, %b = %p) : !sum, !sum -> !sum {
          %c = arith.addf %a, %b : f32
          diagram.yield %c : f32
        }
        diagram.yield %next : !sum
      }
      diagram.transfer_back %all into %out : !sum, !mn
    }
  }
  return %y : !mn
}
