// RUN: ncd-opt %s --diagram-reverse --split-input-file --verify-diagnostics

!x = !diagram.array<[x: 4], f32>

func.func @bits(%x: !x) -> !x {
  %y = diagram.map (%a = %x) : !x -> !x {
    %bits = arith.bitcast %a : f32 to i32
    %twice = arith.addi %bits, %bits : i32
    // expected-error @+1 {{'arith.bitcast' has no derivative}}
    %b = arith.bitcast %twice : i32 to f32
    diagram.yield %b : f32
  }
  return %y : !x
}

// -----

// expected-error @+1 {{function 'integers' has no float argument to differentiate by}}
func.func @integers(%x: tensor<4xi32>) -> tensor<4xf32> {
  %y = arith.sitofp %x : tensor<4xi32> to tensor<4xf32>
  return %y : tensor<4xf32>
}
