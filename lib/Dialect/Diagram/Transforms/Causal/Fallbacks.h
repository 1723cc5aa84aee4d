//===- Fallbacks.h - A guarded rewrite beside the original ------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_FALLBACKS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_FALLBACKS_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// An array that is the same as another, except that it may have NaN anywhere.
struct Quick {
  mlir::Value array;
  /// The axis along which it is made in order.
  Axis along;
  /// Whether the other comes from a scan, whose state must stay on chip.
  bool scans = false;
  /// How many guarded sums it is made of, and the most scalar ops after one.
  size_t sums = 1, ops = 0;
};

/// Has the readers of some arrays take the quick ones, with a repair. That goes
/// after the element-wise ops that hand a NaN on, so that they still fuse.
void useWithFallbacks(mlir::func::FuncOp function,
                      llvm::DenseMap<mlir::Value, Quick> quick);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_FALLBACKS_H
