//===- AxisNames.h - Renaming the axes of unscheduled math ------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_BUILD_AXISNAMES_H
#define NCD_DIALECT_DIAGRAM_BUILD_AXISNAMES_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram {

/// Renames the axes in one op's result types and attributes.
void renameAxes(mlir::Operation *op,
                llvm::function_ref<mlir::StringAttr(mlir::StringAttr)> rename);

/// Renames the axes of a function, and of its signature.
void renameAxes(mlir::func::FuncOp function,
                llvm::function_ref<mlir::StringAttr(mlir::StringAttr)> rename);

/// The axis along which each input is joined.
llvm::SmallVector<Axis> getJoinedAxes(ConcatOp op);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_BUILD_AXISNAMES_H
