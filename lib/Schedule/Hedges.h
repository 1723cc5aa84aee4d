//===- Hedges.h - Cases that a search also provides for ---------*- C++ -*-===//

#ifndef NCD_LIB_SCHEDULE_HEDGES_H
#define NCD_LIB_SCHEDULE_HEDGES_H

#include "ncd/Dialect/Diagram/Analysis/Cost/Counts.h"

namespace ncd {

/// Whether a kernel's outermost grouped axis is dynamic, and no one has named
/// the size to plan it for.
bool hasGuessedBatch(const diagram::KernelModel &model);

/// Data, or a size, with which few blocks have all the work of a kernel that
/// could be split.
struct Hedge {
  const diagram::KernelModel &model;
  diagram::Counts counts;
  /// Those few blocks.
  double blocks;
  /// Its power in a geometric mean with the time of the planned case.
  double weight;
};

class Hedger {
public:
  Hedger(const diagram::KernelModel &model, int64_t sms);
  std::optional<Hedge> find(const diagram::Binding &binding,
                            const diagram::Counts &counts);

private:
  const diagram::KernelModel &model;
  int64_t sms;
  /// The kernel at a batch of 1, and its counts for the sizes last asked for.
  std::optional<diagram::KernelModel> single;
  std::optional<diagram::Counter> counter;
  llvm::SmallVector<int64_t, 4> sizes;
  diagram::Counts counted;
};

} // namespace ncd

#endif // NCD_LIB_SCHEDULE_HEDGES_H
