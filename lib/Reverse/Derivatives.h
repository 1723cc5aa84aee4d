//===- Derivatives.h - The derivative of each scalar op ---------*- C++ -*-===//

#ifndef NCD_LIB_REVERSE_DERIVATIVES_H
#define NCD_LIB_REVERSE_DERIVATIVES_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram::reversing {

/// What the cotangent `dy` of a scalar op's result gives to one of its
/// operands. The floats among the operands `x`, and the result `y`, have the
/// type of `dy`. Null if the op has no derivative.
mlir::Value differentiate(mlir::ImplicitLocOpBuilder &builder,
                          mlir::Operation *op, unsigned operand,
                          mlir::ValueRange x, mlir::Value y, mlir::Value dy);

/// Whether an op's result is constant between its jumps.
bool isPiecewiseConstant(mlir::Operation *op);

} // namespace ncd::diagram::reversing

#endif // NCD_LIB_REVERSE_DERIVATIVES_H
