//===- Covers.cpp - Wide loads for runs that are not aligned --------------===//

#include "ncd/Mapping/Covers.h"

namespace ncd {

llvm::SmallVector<CoverSpan> coverRun(int64_t shift, int64_t step, int64_t run,
                                      int64_t elementBytes) {
  llvm::SmallVector<CoverSpan> spans;
  for (int64_t at = shift; at < shift + step * run; at += step) {
    if (spans.empty() || (at & -run) != (spans.back().start & -run))
      spans.push_back({at, 1});
    CoverSpan &span = spans.back();
    while (span.length * elementBytes < 4 || at >= span.start + span.length) {
      span.length *= 2;
      span.start &= -span.length;
    }
  }
  return spans;
}

} // namespace ncd
