// RUN: ncd-opt %s --convert-linalg-to-diagram --split-input-file --verify-diagnostics

// expected-error @+1 {{arrays of 'complex<f32>' are not supported}}
func.func @element(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  return %x : tensor<4xcomplex<f32>>
}

// -----

// expected-error @+1 {{'tensor<*xf32>' is not supported; use a ranked tensor}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

// expected-error @+1 {{'ncd.axes' must list 2 distinct names}}
func.func @names(%x: tensor<4x4xf32> {ncd.axes = ["n", "n"]}) -> tensor<4x4xf32> {
  return %x : tensor<4x4xf32>
}

// -----

func.func @dialect(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'tosa.abs' is not supported}}
  %y = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @size_from_data(%n: tensor<index>) -> tensor<?xf32> {
  %size = tensor.extract %n[] : tensor<index>
  // expected-error @+1 {{'tensor.empty' has a size that depends on data}}
  %y = tensor.empty(%size) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @sizes(%x: tensor<4xf32>, %y: tensor<5xf32>) -> tensor<?xf32> {
  %a = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %b = tensor.cast %y : tensor<5xf32> to tensor<?xf32>
  // expected-error @+1 {{'arith.addf' needs two sizes to be equal, but they are 4 and 5}}
  %c = arith.addf %a, %b : tensor<?xf32>
  return %c : tensor<?xf32>
}

// -----

func.func @recurrence(%x: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{'linalg.reduce' carries result 0 in a way that is not supported}}
  %y = linalg.reduce ins(%x : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%a: f32, %sum: f32) {
      %squashed = math.tanh %sum : f32
      %next = arith.addf %squashed, %a : f32
      linalg.yield %next : f32
    }
  return %y : tensor<f32>
}

// -----

func.func @elided() -> tensor<4xf32> {
  // expected-error @+1 {{needs 16 bytes from resource '__elided__', but the file has 0}}
  %w = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %w : tensor<4xf32>
}

// -----

func.func @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{calls 'recursive' recursively}}
  %y = call @recursive(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @loop(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{needs constant bounds}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%a = %x) -> tensor<4xf32> {
    %b = math.sin %a : tensor<4xf32>
    scf.yield %b : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @never(%x: tensor<4xf32>) -> tensor<4xf32> {
  %no = arith.constant false
  // expected-error @+1 {{'cf.assert' always fails: not ready}}
  cf.assert %no, "not ready"
  return %x : tensor<4xf32>
}

// -----

func.func @wrapped(%x: tensor<6x4xf32>) -> tensor<24xf32> {
  // expected-error @+1 {{names a dimension that its tensors do not have}}
  %r = tensor.collapse_shape %x [[4294967296, 1]] : tensor<6x4xf32> into tensor<24xf32>
  return %r : tensor<24xf32>
}
