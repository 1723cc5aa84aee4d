//===- Zeros.h - Buffers that kernels leave zeroed --------------*- C++ -*-===//

#ifndef NCD_RUNTIME_ZEROS_H
#define NCD_RUNTIME_ZEROS_H

#include <cstdint>

namespace ncd::runtime {

/// Marks the op that fills an allocation with zeros, if its kernels leave it
/// so. In a bundle it is `left_zeroed`.
constexpr const char *kLeftZeroedAttrName = "ncd.left_zeroed";

/// Up to this size, such a buffer is kept between calls and needs no clearing.
constexpr uint64_t kKeptZeroBytes = 2048;

} // namespace ncd::runtime

#endif // NCD_RUNTIME_ZEROS_H
