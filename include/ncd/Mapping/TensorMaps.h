//===- TensorMaps.h - What a tensor map can describe ------------*- C++ -*-===//

#ifndef NCD_MAPPING_TENSORMAPS_H
#define NCD_MAPPING_TENSORMAPS_H

#include <cstddef>
#include <cstdint>

namespace ncd {

/// The most dimensions, the longest side of a box, and the longest step from
/// one of its rows to the next.
constexpr int64_t MaxMapRank = 5, MaxBoxSide = 256, MaxBoxStep = 8;

/// An im2col map has 16 bits for all its taps, and as many for each corner. A
/// window that slides along `dims` dimensions has this many values along each.
constexpr int64_t countWindowOffsets(size_t dims) {
  return int64_t(1) << 16 / dims;
}

} // namespace ncd

#endif // NCD_MAPPING_TENSORMAPS_H
