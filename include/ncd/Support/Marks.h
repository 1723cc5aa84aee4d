//===- Marks.h - What the derivation tells the back end ---------*- C++ -*-===//

#ifndef NCD_SUPPORT_MARKS_H
#define NCD_SUPPORT_MARKS_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace ncd {

/// Marks the work of a guard that ordinary data does not need: a stream that
/// then takes no step, an `arith.subf` that then subtracts zero, or an
/// `arith.select` whose condition is then false.
constexpr llvm::StringLiteral rareAttrName = "ncd.rare";

/// Marks the update of a running maximum that no result depends on. It may be
/// skipped while no weight passes 2^lagHeadroomBits times that at the maximum.
constexpr llvm::StringLiteral mayLagAttrName = "ncd.may_lag";
constexpr int lagHeadroomBits = 8;

/// Marks the `arith.maxnumf` that gives the unit in which a saved log-sum-exp
/// holds its logarithm. Whoever reads that array undoes any unit, so it counts
/// as the constant operand; and computes the scores again, as they are written.
constexpr llvm::StringLiteral unitAttrName = "ncd.unit";

inline bool allows(mlir::Operation *op, mlir::arith::FastMathFlags flag) {
  auto flags = mlir::dyn_cast<mlir::arith::ArithFastMathInterface>(op);
  return flags && flags.getFastMathFlagsAttr() &&
         bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(), flag);
}

} // namespace ncd

#endif // NCD_SUPPORT_MARKS_H
