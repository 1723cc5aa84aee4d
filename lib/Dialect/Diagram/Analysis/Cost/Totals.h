//===- Totals.h - Counts from data whose total is promised ------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_TOTALS_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_TOTALS_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"

namespace ncd::diagram {

/// If a stream ends at the greatest of a tile of such counts, the mean number
/// of steps that it takes, or somewhat more.
std::optional<double> getTypicalSteps(const KernelModel &model, unsigned stream,
                                      const Binding &binding);

/// If a stream goes from one element of an array to the next, as between
/// offsets, the dim of those pieces, which share its axis.
std::optional<unsigned> findSegments(const KernelModel &model, unsigned stream);

/// If a transfer's index is outside its array except below such a count, the
/// share of its positions that are inside.
std::optional<double> getLiveShare(const KernelModel &model,
                                   const KernelModel::Transfer &transfer);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_TOTALS_H
