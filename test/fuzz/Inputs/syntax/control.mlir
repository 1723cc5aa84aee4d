!x = !diagram.array<[x: ?], f32>
!n = !diagram.array<[n: 8], f32>
!p = !diagram.array<[], index, registers>
!c = !diagram.array<[], i1, registers>
!t = !diagram.array<[n: 8], f32, shared>
func.func private @same(%a: !x) -> !x { return %a : !x }
func.func @f(%a: !n) -> !n {
  %k = diagram.constant dense<1.0> : tensor<8xf32> -> !n
  %i = diagram.index : !diagram.array<[n: 8], i32>
  %b = diagram.call @same(%a) [x = n] : !n -> !n
  %r = diagram.kernel "k" -> (%out: !n) {
    diagram.group [n: 8 by 4] {
      %lo, %hi = diagram.piece n : !p
      %t = diagram.transfer %b [n = 7 - n] : !n -> !t
      %c = diagram.constant true -> !c
      diagram.stream [y: 5 by 1] from %lo to %hi { diagram.yield }
      %u = diagram.if %c : !c -> !t { diagram.yield %t : !t } else { diagram.yield %t : !t }
      diagram.transfer_back %u into %out : !t, !n
    }
  }
  return %r : !n
}
