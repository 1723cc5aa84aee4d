//===- Units.h - Floats in units of a power of four -------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_UNITS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_UNITS_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// A unit is a power of 4, held as an array of i32 exponents, so a product of
/// many has no range to leave. A null unit is 1.
class Units {
public:
  /// For floats of `type`, which is f32 or f64.
  Units(ArrayBuilder &b, mlir::Type type);

  mlir::Value number(int64_t exponent);
  mlir::Value times(mlir::Value lhs, mlir::Value rhs);
  mlir::Value over(mlir::Value lhs, mlir::Value rhs);
  /// The unit in which the greatest element along the axes that are not `kept`
  /// is below 4, and at least 1/2 unless it is subnormal.
  mlir::Value find(mlir::Value array, llvm::ArrayRef<Axis> kept);
  /// The unit as a float: zero below the normal range, and never infinite.
  mlir::Value getPower(mlir::Value unit) { return getRoot(times(unit, unit)); }
  /// Divides an array by the unit that `find` gives, and multiplies `total` by
  /// that.
  mlir::Value take(mlir::Value array, llvm::ArrayRef<Axis> kept,
                   mlir::Value &total);
  /// Multiplies by a unit that may be twice as far out as floats reach.
  mlir::Value apply(mlir::Value array, mlir::Value unit);

private:
  mlir::Value getRoot(mlir::Value unit);

  ArrayBuilder &b;
  mlir::Type type, bits;
  int64_t bias, fraction;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_UNITS_H
