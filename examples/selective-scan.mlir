// The layer of Mamba: a recurrence whose state has two axes of its own. The
// derived kernel keeps that state in registers, and never stores it.

!inputs = !diagram.array<[t: ?, c: 64], f32>
!rates  = !diagram.array<[c: 64, n: 16], f32>
!mixes  = !diagram.array<[t: ?, n: 16], f32>
!states = !diagram.array<[t: ?, c: 64, n: 16], f32>

func.func @selective_scan(%x: !inputs, %step: !inputs, %rate: !rates, %into: !mixes,
                          %out: !mixes) -> !inputs {
  %decay = diagram.map (%s = %step, %r = %rate) : !inputs, !rates -> !states {
    %product = arith.mulf %s, %r : f32
    %size = math.absf %product : f32
    %exponent = arith.negf %size : f32
    %a = math.exp %exponent : f32
    diagram.yield %a : f32
  }
  %added = diagram.map (%s = %step, %u = %x, %b = %into) : !inputs, !inputs, !mixes -> !states {
    %scaled = arith.mulf %s, %u : f32
    %term = arith.mulf %scaled, %b : f32
    diagram.yield %term : f32
  }
  %state = diagram.scan add %added over t decay %decay : !states : !states
  %y = diagram.contract %state, %out over [n] : !states, !mixes -> !inputs
  return %y : !inputs
}
