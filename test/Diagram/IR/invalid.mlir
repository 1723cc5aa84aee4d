// RUN: ncd-opt %s --split-input-file --verify-diagnostics --diagram-fuse --diagram-search --convert-diagram-to-linalg -o /dev/null

// expected-error @+1 {{axis 'm' appears twice in one array}}
!t = !diagram.array<[m: 2, m: 2], f32>

// -----
// expected-error @+1 {{axis 'm' has the negative size -2}}
!t = !diagram.array<[m: -2], f32>

// -----
// expected-error @+1 {{arrays of 'complex<f32>' are not supported}}
!t = !diagram.array<[m: 2], complex<f32>>

// -----
// expected-error @+1 {{more than 2^56 elements}}
!t = !diagram.array<[m: 4294967296, n: 4294967296], f32>

// -----
// expected-error @+1 {{unknown level 'l2'}}
!t = !diagram.array<[m: 2], f32, l2>

// -----
!a = !diagram.array<[m: 4, k: 8], f32>
!b = !diagram.array<[k: 9], f32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{mismatched axes: [k: 8] in the left operand, but [k: 9] in the right one}}
  %c = diagram.contract %a, %b over [k] : !a, !b -> !diagram.array<[m: 4], f32>
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{cannot widen an operand of 'f32' to 'f16'}}
  %c = diagram.contract %a, %a over [m] : !a, !a -> !diagram.array<[], f16>
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{acts on axis 'n', which no operand has}}
  %c = diagram.reduce add %a over [n] : !a -> !a
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{cannot apply 'and' to 'f32'}}
  %c = diagram.reduce and %a over [m] : !a -> !diagram.array<[], f32>
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{the result lacks axis 'm' of input 0}}
  %c = diagram.map (%x = %a) : !a -> !diagram.array<[], f32> {
    diagram.yield %x : f32
  }
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{'j' is not an axis of}}
  %c = diagram.view %a [m = j] : !a -> !a
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{axis [m: 4] needs an index}}
  %c = diagram.view %a : !a -> !diagram.array<[n: 4], f32>
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{may multiply an index only by a number or a size}}
  %c = diagram.view %a [m = m * m] : !a -> !a
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{divide it only by a positive one}}
  %c = diagram.view %a [m = m floordiv 0] : !a -> !a
  return
}

// -----
!a = !diagram.array<[n: ?], i32>
func.func @f() -> !a {
  // expected-error @+1 {{uses the dynamic axis 'n', whose size no argument or 'diagram.axis' gives}}
  %c = diagram.index : !a
  return %c : !a
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  %c = diagram.kernel "k" -> (%out: !a) {
    // expected-error @+1 {{is in a kernel, so its arrays must be on chip}}
    %b = diagram.reduce add %a over [] : !a -> !a
  }
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
func.func @f(%a: !a) {
  // expected-error @+1 {{never writes result 0}}
  %c = diagram.kernel "k" -> (%out: !a) {}
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
!t = !diagram.array<[m: 4], f32, registers>
func.func @f(%a: !a) {
  %c = diagram.kernel "k" -> (%out: !a) {
    // expected-error @+1 {{uses 'g_m', which is not a parameter of its kernel}}
    diagram.group [m: 4 by g_m] {
      %t = diagram.transfer %a : !a -> !t
      diagram.transfer_back %t into %out : !t, !a
    }
  }
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
!t = !diagram.array<[m: 4], f32, registers>
func.func @f(%a: !a) {
  %c = diagram.kernel "k" -> (%out: !a) {
    diagram.group [] {
      // expected-error @+1 {{has axis 'm' outside the stream that walks along it}}
      %t = diagram.transfer %a : !a -> !t
      diagram.stream [m: 4 by 2] {
        diagram.transfer_back %t into %out : !t, !a
        diagram.yield
      }
    }
  }
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
!t = !diagram.array<[m: 4], f32, registers>
func.func @f(%a: !a) {
  // expected-error @+1 {{may update only an argument marked 'ncd.in_place'}}
  %c = diagram.kernel "k" -> (%out: !a) updates %a {
    %t = diagram.constant 0.0 : f32 -> !t
    diagram.transfer_back %t into %out : !t, !a
  }
  return
}

// -----
!a = !diagram.array<[m: 4], f32>
!t = !diagram.array<[m: 4], f32, registers>
func.func @reads_a_neighbour(%a: !a) {
  %b = diagram.kernel "first" -> (%out: !a) {
    %t = diagram.transfer %a : !a -> !t
    diagram.transfer_back %t into %out : !t, !a
  }
  // expected-error @+1 {{may update only an argument marked 'ncd.in_place'}}
  %c = diagram.kernel "second" -> (%out: !a) updates %b {
    %t = diagram.transfer %b [m = m + 1] : !a -> !t
    diagram.transfer_back %t into %out : !t, !a
  }
  return
}

// -----

!whole = !diagram.array<[k: 4], index>
!piece = !diagram.array<[k: 4], index, registers>
func.func @squares(%a: !whole) -> !whole {
  %r = diagram.kernel "k" -> (%out: !whole) {
    %x = diagram.transfer %a : !whole -> !piece
    // expected-error @+1 {{cannot give 'index' in a kernel; multiply with a map, and reduce}}
    %y = diagram.contract %x, %x over [] : !piece, !piece -> !piece
    diagram.transfer_back %y into %out : !piece, !whole
  }
  return %r : !whole
}
