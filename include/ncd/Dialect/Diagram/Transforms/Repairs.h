//===- Repairs.h - Kernels that run only if a guard fails -------*- C++ -*-===//
//
// A rewrite that spans kernels cannot fall back within one. It gives NaN where
// its guard fails, and a *repair* puts the result as written in those places.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_DIALECT_DIAGRAM_TRANSFORMS_REPAIRS_H
#define NCD_DIALECT_DIAGRAM_TRANSFORMS_REPAIRS_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ncd::diagram {

/// Marks the map that repairs an array, and then its kernel.
constexpr llvm::StringLiteral repairsAttrName = "ncd.repairs";

inline bool isRepair(mlir::Value array) {
  mlir::Operation *op = array.getDefiningOp();
  return op && op->hasAttr(repairsAttrName);
}

/// Whether the scalar op gives NaN if an operand is NaN.
bool handsOnNaN(mlir::OperationName op, mlir::Type result);

/// Has each repair of a fused function work in place, and only if there is a
/// NaN. The kernel that writes the array notes where it has one, in a small
/// array that a further kernel adds up.
mlir::LogicalResult gateRepairs(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_REPAIRS_H
