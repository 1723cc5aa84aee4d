//===- AxisClasses.h - Axes that are passed from op to op -------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_AXISCLASSES_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_AXISCLASSES_H

#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"

#include "llvm/ADT/IntEqClasses.h"

namespace ncd::diagram {

/// Says which axes of a function's arrays are one axis passed along. Two
/// reductions along such an axis can share a stream.
class AxisClasses {
public:
  AxisClasses(mlir::func::FuncOp function, const AxisSizes &sizes);
  unsigned getClass(mlir::Value value, unsigned position) const;

private:
  llvm::DenseMap<mlir::Value, unsigned> firstNumbers;
  llvm::IntEqClasses classes;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_AXISCLASSES_H
