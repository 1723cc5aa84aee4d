//===- Report.h - A kernel's derivation and cost, in words ------*- C++ -*-===//

#ifndef NCD_SCHEDULE_REPORT_H
#define NCD_SCHEDULE_REPORT_H

#include "ncd/Dialect/Diagram/Analysis/Cost/Cost.h"
#include "ncd/Schedule/Search.h"

namespace ncd {

/// Lines of plain text, with tables aligned by spaces.
struct Section {
  std::string title;
  std::vector<std::string> lines;
};

/// The kernel as loops, with the subloops of its matrix products.
Section describeLoops(const diagram::KernelCost &cost);

/// Transfers, levels, configuration, clocks and time. A kernel with unbound
/// sizes gets the formulas only.
std::vector<Section> describeCost(const diagram::KernelCost &cost,
                                  const Gpu &gpu);

/// The winner, and why the runners-up lost.
Section describeSearch(const SearchResult &search);

/// The unit, level or wait that limits a kernel, such as "the tensor cores".
llvm::StringRef getBottleneck(const diagram::Prediction &prediction);

} // namespace ncd

#endif // NCD_SCHEDULE_REPORT_H
