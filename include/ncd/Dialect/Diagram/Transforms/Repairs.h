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

/// Has each repair of a fused function work in place, and only if there is a
/// NaN. The kernel that writes the array notes where it has one, in a small
/// array that a further kernel adds up.
mlir::LogicalResult gateRepairs(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_REPAIRS_H
