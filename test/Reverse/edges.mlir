// RUN: ncd-opt %s --diagram-reverse | ncd-reference | FileCheck %s

// exp(200) overflows, yet the sigmoid and its slope are plain zeros.
// CHECK: saturated: {{-?}}0{{$}}
func.func @saturated(%x: tensor<f32> {test.range = [200, 200]}) -> tensor<f32> {
  %one = arith.constant dense<1.0> : tensor<f32>
  %e = math.exp %x : tensor<f32>
  %sum = arith.addf %e, %one : tensor<f32>
  %y = arith.divf %one, %sum : tensor<f32>
  return %y : tensor<f32>
}

!pair = !diagram.array<[i: 2], f32>
!one = !diagram.array<[], f32>

// Equal maxima share the cotangent, and an unused argument gets zeros.
// CHECK: ties: [[HALF:.*[1-9].*]] [[HALF]]{{$}}
// CHECK-NEXT: ties: 0 0{{$}}
func.func @ties(%x: !pair {test.range = [1, 1]}, %unused: !pair) -> !one {
  %top = diagram.reduce max %x over [i] : !pair -> !one
  return %top : !one
}
