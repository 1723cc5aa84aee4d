//===- Covers.h - Wide loads for runs that are not aligned ------*- C++ -*-===//
//
// The taps of a window along a row load runs that start a few elements apart.
// A thread loads the aligned spans that cover them, each once. For runs of 8
// halves at -1, 0 and 1, those are [-2, 0), [0, 8) and [8, 10).
//
//===----------------------------------------------------------------------===//

#ifndef NCD_MAPPING_COVERS_H
#define NCD_MAPPING_COVERS_H

#include "llvm/ADT/SmallVector.h"

#include <cstdlib>

namespace ncd {

/// The longest step between a run's elements at which spans waste little.
constexpr int64_t MaxCoveredStep = 4;

/// No span has fewer than 4 bytes, and no run fewer than 2 elements.
constexpr int64_t getShortestCoveredRun(int64_t elementBytes) {
  return elementBytes == 1 ? 4 : 2;
}

/// Whether loads that are shifted by these constants can share spans.
inline bool areNeighbours(int64_t a, int64_t b, int64_t elementBytes) {
  constexpr int64_t Far = 1 << 20;
  return a != b && a > -Far && a < Far && b > -Far && b < Far &&
         std::abs(a - b) * elementBytes < 16;
}

/// Elements that one access loads. Their number is a power of two, and divides
/// their start.
struct CoverSpan {
  int64_t start, length;

  auto operator<=>(const CoverSpan &) const = default;
};

/// The spans, of at most `run` elements, that hold `shift + step * n` for each
/// `n` below `run`.
llvm::SmallVector<CoverSpan> coverRun(int64_t shift, int64_t step, int64_t run,
                                      int64_t elementBytes);

} // namespace ncd

#endif // NCD_MAPPING_COVERS_H
