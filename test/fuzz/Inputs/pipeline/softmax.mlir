// must compile
!qd = !diagram.array<[q: ?, d: 16], f16>
!xd = !diagram.array<[x: 100, d: 16], f16>
!qx = !diagram.array<[q: ?, x: 100], f32>
!q = !diagram.array<[q: ?], f32>
func.func @f(%q: !qd, %k: !xd) -> !q {
  %s = diagram.contract %q, %k over [d] : !qd, !xd -> !qx
  %m = diagram.reduce max %s over [x] : !qx -> !q
  %p = diagram.map (%a = %s, %b = %m) : !qx, !q -> !qx {
    %d = arith.subf %a, %b : f32
    %e = math.exp %d : f32
    diagram.yield %e : f32
  }
  %z = diagram.reduce add %p over [x] : !qx -> !q
  return %z : !q
}
