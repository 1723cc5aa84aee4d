//===- ScalarWork.h - What a scalar op costs --------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_SCALARWORK_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_SCALARWORK_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"

namespace ncd::diagram {

/// Adds the instructions of one `arith` or `math` op to `work`. A division by
/// something that many elements share is one product with its reciprocal.
void addScalarWork(mlir::Operation *op, bool sharedDivisor,
                   KernelModel::Work &work);

/// Whether a reduction only moves a reference point that may lag.
bool movesLateReference(mlir::Operation *op);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_SCALARWORK_H
