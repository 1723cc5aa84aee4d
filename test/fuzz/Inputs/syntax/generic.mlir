#map = affine_map<(d0) -> (-d0 + 7)>
#map1 = affine_map<(d0) -> (d0)>
"builtin.module"() ({
  "func.func"() <{function_type = (!diagram.array<[x: ?], f32>) -> !diagram.array<[x: ?], f32>, sym_name = "same", sym_visibility = "private"}> ({
  ^bb0(%arg2: !diagram.array<[x: ?], f32>):
    "func.return"(%arg2) : (!diagram.array<[x: ?], f32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!diagram.array<[n: 8], f32>) -> !diagram.array<[n: 8], f32>, sym_name = "f"}> ({
  ^bb0(%arg0: !diagram.array<[n: 8], f32>):
    %0 = "diagram.constant"() <{value = dense<1.000000e+00> : tensor<8xf32>}> : () -> !diagram.array<[n: 8], f32>
    %1 = "diagram.index"() : () -> !diagram.array<[n: 8], i32>
    %2 = "diagram.call"(%arg0) <{callee = @same, names = {x = "n"}}> : (!diagram.array<[n: 8], f32>) -> !diagram.array<[n: 8], f32>
    %3 = "diagram.kernel"() <{name = "k", parameters = {}}> ({
    ^bb0(%arg1: !diagram.array<[n: 8], f32>):
      "diagram.group"() <{axes = [#diagram.relabel<n: 8 by 4>]}> ({
        %4:2 = "diagram.piece"() <{axis = "n"}> : () -> (!diagram.array<[], index, registers>, !diagram.array<[], index, registers>)
        %5 = "diagram.transfer"(%2) <{extents = [], map = #map}> : (!diagram.array<[n: 8], f32>) -> !diagram.array<[n: 8], f32, shared>
        %6 = "diagram.constant"() <{value = true}> : () -> !diagram.array<[], i1, registers>
        "diagram.stream"(%4#0, %4#1) <{axes = [#diagram.relabel<y: 5 by 1>], operandSegmentSizes = array<i32: 0, 1, 1>}> ({
          "diagram.yield"() : () -> ()
        }, {
        }) : (!diagram.array<[], index, registers>, !diagram.array<[], index, registers>) -> ()
        %7 = "diagram.if"(%6) ({
          "diagram.yield"(%5) : (!diagram.array<[n: 8], f32, shared>) -> ()
        }, {
          "diagram.yield"(%5) : (!diagram.array<[n: 8], f32, shared>) -> ()
        }) : (!diagram.array<[], i1, registers>) -> !diagram.array<[n: 8], f32, shared>
        "diagram.transfer_back"(%7, %arg1) <{extents = [], map = #map1}> : (!diagram.array<[n: 8], f32, shared>, !diagram.array<[n: 8], f32>) -> ()
      }) : () -> ()
    }) : () -> !diagram.array<[n: 8], f32>
    "func.return"(%3) : (!diagram.array<[n: 8], f32>) -> ()
  }) : () -> ()
}) : () -> ()

