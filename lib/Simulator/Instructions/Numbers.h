//===- Numbers.h - Narrow floating-point formats ----------------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_INSTRUCTIONS_NUMBERS_H
#define NCD_LIB_SIMULATOR_INSTRUCTIONS_NUMBERS_H

#include "PTX/Program.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace ncd::sim {

/// The value of a scalar of any floating-point type.
double decodeFloat(uint64_t bits, Type ty);
/// Rounds once. With `finite`, what is too large becomes the largest number.
uint64_t encodeFloat(double value, Type ty, Rounding round = Rounding::Nearest,
                     bool finite = false);

inline float widenF16(uint16_t bits) {
  uint32_t magnitude = uint32_t(bits & 0x7fff) << 13;
  uint32_t normal =
      magnitude + ((bits & 0x7c00) == 0x7c00 ? 224 : 112) * 0x800000u;
  uint32_t subnormal = std::bit_cast<uint32_t>(float(bits & 0x3ff) * 0x1p-24f);
  return std::bit_cast<float>((bits & 0x7c00 ? normal : subnormal) |
                              uint32_t(bits & 0x8000) << 16);
}

inline float widenBF16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t(bits) << 16);
}

/// To nearest even, without branches, so that the loop over lanes vectorises.
inline uint16_t narrowToF16(float value) {
  uint32_t bits = std::bit_cast<uint32_t>(value), magnitude = bits & 0x7fffffff;
  uint32_t normal =
      (magnitude - 112 * 0x800000 + 0xfff + (bits >> 13 & 1)) >> 13;
  // Next to a half, floats are as far apart as f16's subnormal numbers.
  uint32_t subnormal = std::bit_cast<uint32_t>(std::fabs(value) + 0.5f) & 0x7ff;
  uint32_t result =
      magnitude < 113 * 0x800000 ? subnormal : std::min(normal, 0x7c00u);
  return value != value ? 0x7fff : result | (bits >> 16 & 0x8000);
}

inline uint16_t narrowToBF16(float value) {
  uint32_t bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Applies `.ftz`, which only concerns f32.
inline float flush(const Mode &is, float x) {
  return std::fabs(x) < (is.ftz ? FLT_MIN : 0.0f) ? std::copysign(0.0f, x) : x;
}
inline double flush(const Mode &, double x) { return x; }

template <typename T>
T saturate(T x) {
  return x > 0 ? (x < 1 ? x : 1) : 0;
}

/// Applies `.sat` and `.ftz` to a result, and gives a NaN the GPU's bits.
inline float finish(const Mode &is, float x) {
  x = is.saturate ? saturate(x) : x;
  return x != x ? std::bit_cast<float>(0x7fffffff) : flush(is, x);
}
inline double finish(const Mode &is, double x) {
  return is.saturate ? saturate(x) : x;
}

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_INSTRUCTIONS_NUMBERS_H
