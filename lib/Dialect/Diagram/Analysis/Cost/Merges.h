//===- Merges.h - What merging a split costs --------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_MERGES_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_MERGES_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"
#include "ncd/Mapping/Merges.h"

namespace ncd::diagram {

/// How the last block of a split in one launch loads the parts.
PartBatches getPartBatches(const KernelModel &model, const Binding &binding);

/// The bytes of all the parts of a split.
double countPartBytes(const KernelModel &model, const Binding &binding);

/// Whether a transfer comes after the stream that can be split.
inline bool isInFinish(const KernelModel &model,
                       const KernelModel::Transfer &transfer) {
  return transfer.position > model.scopes[model.splittable].end;
}

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_MERGES_H
