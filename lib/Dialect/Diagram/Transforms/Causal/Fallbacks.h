//===- Fallbacks.h - A guarded rewrite beside the original ------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_FALLBACKS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_FALLBACKS_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// `quick` has, for some arrays, one that is the same except that it may have
/// NaN anywhere. Has their readers take the quick array, with a repair. That
/// goes after the element-wise ops that hand a NaN on, so that they still fuse.
void useWithFallbacks(mlir::func::FuncOp function,
                      llvm::DenseMap<mlir::Value, mlir::Value> quick);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_FALLBACKS_H
