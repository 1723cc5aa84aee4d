//===- Adjoint.h - The backward sweep ---------------------------*- C++ -*-===//

#ifndef NCD_LIB_REVERSE_ADJOINT_H
#define NCD_LIB_REVERSE_ADJOINT_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram::reversing {

/// Adds a cotangent argument for each float result of a function of steps, and
/// a result for the gradient of each of `wrt`. With `resultsAreKept`, the
/// gradients read the results in preference to the wider arrays behind them.
mlir::LogicalResult addGradients(mlir::func::FuncOp function,
                                 llvm::ArrayRef<unsigned> wrt,
                                 bool resultsAreKept);

} // namespace ncd::diagram::reversing

#endif // NCD_LIB_REVERSE_ADJOINT_H
