
!md = !diagram.array<[m: ?, d: 8], f32>
!m = !diagram.array<[m: ?], f32>
!nd = !diagram.array<[n: ?, d: 8], f32>
!mn = !diagram.array<[m: ?, n: ?], f32>
!ids = !diagram.array<[t: 3], i32>
!td = !diagram.array<[t: 3, d: 8], f32>

func.func @math(%a: !md, %ids: !ids) -> !mn {
  diagram.axis both = 2 * size(m)
  %b = diagram.view %a [m = n] : !md -> !nd
  %s = diagram.contract %a, %b over [d] : !md, !nd -> !mn
  %r = diagram.reduce maxnum %s over [n] : !mn -> !m
  %flip = diagram.view %a [m = size(m) - 1 - m] : !md -> !md
  %w = diagram.view %a [d = 2 * y + r - 1] fill 1.0 : f32 : !md -> !diagram.array<[m: ?, y: 4, r: 3], f32>
  %f = diagram.view %w [y = "a b" floordiv 3, r = "a b" mod 3]
      : !diagram.array<[m: ?, y: 4, r: 3], f32> -> !diagram.array<[m: ?, "a b": 12], f32>
  %rows = diagram.gather %a [m = %ids + 1] : !md, !ids -> !td
  %sum = diagram.scatter add %rows into %a [m = %ids] : !td, !md, !ids
  %c = diagram.concat %a, %b along [m, n] into both : !md, !nd -> !diagram.array<[both: ?, d: 8], f32>
  %n = diagram.extent m : !diagram.array<[], i32>
  %one = diagram.map : !m {
    %1 = arith.constant 1.0 : f32
    diagram.yield %1 : f32
  }
  return %s : !mn
}

!tile = !diagram.array<[part: 4, m: ?], f32, registers>
!pm = !diagram.array<[part: 4, m: ?], f32>

func.func @schedule(%a: !md, %old: !pm {ncd.in_place}) -> !pm {
  %r = diagram.kernel "parts" [g_m = ?, s_d = 2] -> (%out: !pm) updates %old {
    diagram.group [part: 4 by 1, m: ? by g_m] {
      %zero = diagram.constant 0.0 : f32 -> !tile
      %sum = diagram.stream [d: 8 by s_d] split [part: 4] (%acc = %zero) : !tile {
        diagram.yield %acc : !tile
      } merge {
      ^bb0(%x: !tile, %y: !tile):
        diagram.yield %x : !tile
      }
      diagram.transfer_back %sum into %out : !tile, !pm
    }
  }
  return %r : !pm
}
