// must compile
func.func @f(%x: tensor<6x10xf32>, %w: tensor<8x3xf32>) -> tensor<24xf32> {
  %zero = arith.constant 0.0 : f32
  %s = tensor.extract_slice %x[0, 1] [6, 8] [1, 1] : tensor<6x10xf32> to tensor<6x8xf32>
  %e = tensor.empty() : tensor<6x3xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<6x3xf32>) -> tensor<6x3xf32>
  %y = linalg.matmul ins(%s, %w : tensor<6x8xf32>, tensor<8x3xf32>) outs(%z : tensor<6x3xf32>) -> tensor<6x3xf32>
  %p = tensor.pad %y low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<6x3xf32> to tensor<6x4xf32>
  %r = tensor.collapse_shape %p [[0, 1]] : tensor<6x4xf32> into tensor<24xf32>
  return %r : tensor<24xf32>
}
