// RUN: ncd-opt %s --diagram-decompose --split-input-file --verify-diagnostics

!x = !diagram.array<[x: 4], f32>

func.func private @again(%in: !x) -> !x {
  // expected-error @+1 {{calls 'again' recursively}}
  %out = diagram.call @again(%in) : !x -> !x
  return %out : !x
}

func.func @recursion(%in: !x) -> !x {
  %out = diagram.call @again(%in) : !x -> !x
  return %out : !x
}

// -----

!x = !diagram.array<[x: ?], f32>
!y = !diagram.array<[y: ?], f32>

func.func private @rest(%in: !x) -> !y {
  diagram.axis y = size(x) - 1
  %out = diagram.view %in [x = y + 1] : !x -> !y
  return %out : !y
}

func.func @size(%in: !diagram.array<[x: 4], f32>) -> !diagram.array<[y: 4], f32> {
  // expected-error @+1 {{gives the callee's axis 'y' the size 3, but it must be 4}}
  %out = diagram.call @rest(%in) : !diagram.array<[x: 4], f32> -> !diagram.array<[y: 4], f32>
  return %out : !diagram.array<[y: 4], f32>
}

// -----

!x = !diagram.array<[x: 4], f32>

func.func private @same(%in: !x) -> !x {
  return %in : !x
}

func.func @name(%in: !x) -> !x {
  // expected-error @+1 {{renames 'q', which is not an axis of the callee's signature}}
  %out = diagram.call @same(%in) [q = x] : !x -> !x
  return %out : !x
}
