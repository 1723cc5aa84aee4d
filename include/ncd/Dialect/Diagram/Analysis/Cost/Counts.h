//===- Counts.h - How often a kernel's parts run ----------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_COST_COUNTS_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_COST_COUNTS_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"

#include <map>

namespace ncd::diagram {

/// What follows from a kernel's piece sizes alone, summed over its blocks.
struct Counts {
  /// How often each scope runs; the first is the number of blocks.
  llvm::SmallVector<double> visits;
  /// The most steps that each stream takes in one run.
  llvm::SmallVector<double> longest;
  /// The in-bounds elements that each transfer moves.
  llvm::SmallVector<double> elements;
  /// Where data shares the splittable stream's axis among pieces of the group:
  /// how many they are, and the steps of one that gets half of it.
  double sharers = 1, crowded = 0;
};

/// Counts with ragged edges, padding and streams' bounds taken into account. A
/// bound that depends on data is taken at its widest, unless a total is known.
class Counter {
public:
  /// The most positions to look at for one count; beyond that, a count is
  /// scaled up from an even sample.
  enum Effort : int64_t { Quick = 32, Exact = 1 << 18 };

  Counter(const KernelModel &model, Effort effort)
      : model(model), effort(effort) {}

  Counts count(const Binding &binding);

private:
  struct Walk;
  using Range = std::pair<int64_t, int64_t>;

  double getShare(size_t transfer, const Binding &binding);

  const KernelModel &model;
  int64_t effort;
  /// The share of each transfer's positions that cost an access, by the lanes
  /// of a warp that share a row of its tile.
  std::map<std::pair<size_t, int64_t>, double> shares;
  /// Each scope's bounds or condition, by the pieces that control it.
  std::map<std::vector<int64_t>, Range> controls;
};

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_COST_COUNTS_H
