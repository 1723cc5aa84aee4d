//===- Covers.h - Transfers that share wide accesses ------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_COVERS_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_COVERS_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"

namespace ncd::diagram {

/// Gives the transfers that have a neighbour along their rows their `covers`.
void findCovers(KernelModel &model);

/// The elements of a thread's runs, if the transfer has covers; otherwise 0.
int64_t getCoveredRun(const KernelModel &model,
                      const KernelModel::Transfer &transfer,
                      const Binding &binding);

/// Whether a transfer loads only what is beside an earlier one's elements.
bool followsNeighbour(const KernelModel &model,
                      const KernelModel::Transfer &transfer);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_COVERS_H
