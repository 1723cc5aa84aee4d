//===- FiniteMasks.h - Masks that are a large negative number ---*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_TRANSFORMS_FINITEMASKS_H
#define NCD_DIALECT_DIAGRAM_TRANSFORMS_FINITEMASKS_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ncd::diagram {

/// In the kernels that are not yet tiled, has a mask such as -1e9 be -inf
/// whenever the data is such that no result can tell, so that steps are
/// skipped. Kernels that are added before each look at that data.
mlir::LogicalResult guardFiniteMasks(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_FINITEMASKS_H
