//===- Invariance.h - Reference points that cancel --------------*- C++ -*-===//

#ifndef NCD_LIB_REVERSE_INVARIANCE_H
#define NCD_LIB_REVERSE_INVARIANCE_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram::reversing {

/// The arrays made from a maximum or a minimum that no result depends on, since
/// their effects cancel.
llvm::DenseSet<mlir::Value> findReferencePoints(mlir::func::FuncOp function);

} // namespace ncd::diagram::reversing

#endif // NCD_LIB_REVERSE_INVARIANCE_H
