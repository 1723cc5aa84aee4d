//===- Im2col.h - Tensor maps that slide a window ---------------*- C++ -*-===//

#ifndef NCD_SIMULATOR_IM2COL_H
#define NCD_SIMULATOR_IM2COL_H

#include "ncd/Simulator/Simulator.h"

namespace ncd::sim {

/// What `cuTensorMapEncodeIm2col` takes in the place of a box. The corners are
/// those of the dimensions between the channels and the images, innermost
/// first.
struct PixelBox {
  std::vector<int32_t> lower, upper;
  uint32_t channels = 0, pixels = 0;
};

/// Like `encodeTensorMap`, but it ignores the `box` of `spec`.
TensorMap encodeIm2colMap(TensorMapSpec spec, const PixelBox &box);

} // namespace ncd::sim

#endif // NCD_SIMULATOR_IM2COL_H
