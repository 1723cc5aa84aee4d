//===- AxisUses.h - The axes that a function names --------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_AXISUSES_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_AXISUSES_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram {

/// Visits each mention of an axis in a function.
void forEachAxisName(mlir::func::FuncOp function,
                     llvm::function_ref<void(mlir::StringAttr)> visit);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_AXISUSES_H
