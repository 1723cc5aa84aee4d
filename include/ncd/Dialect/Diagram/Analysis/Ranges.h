//===- Ranges.h - Bounds on index expressions -------------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_RANGES_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_RANGES_H

#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/Types.h"

namespace ncd::diagram {

/// Inclusive bounds. They are doubles, which round beyond 2^53 but never wrap.
struct IndexRange {
  double lower, upper;

  /// The values of a signed integer of this type.
  static IndexRange of(mlir::Type integer);

  bool isWithin(IndexRange other) const {
    return other.lower <= lower && upper <= other.upper;
  }
};

/// Interval arithmetic, given the range of each dimension and symbol. Divisors
/// are taken to be positive.
IndexRange
computeRange(mlir::AffineExpr expr,
             llvm::function_ref<IndexRange(mlir::AffineExpr)> getLeafRange);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_RANGES_H
