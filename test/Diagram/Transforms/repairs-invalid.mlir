// RUN: ncd-opt %s --diagram-fuse --verify-diagnostics

!a = !diagram.array<[m: 64], f32>
func.func @misplaced_mark(%a: !a) -> !a {
  // expected-error @+1 {{'ncd.repairs' marks an op that does not just replace the NaNs}}
  %b = "diagram.map"(%a) ({
  ^bb0(%x: f32):
    %y = arith.negf %x : f32
    diagram.yield %y : f32
  }) {ncd.repairs} : (!a) -> !a
  return %b : !a
}
