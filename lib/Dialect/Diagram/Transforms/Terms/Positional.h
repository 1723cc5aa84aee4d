//===- Positional.h - Arrays that need no data ------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_POSITIONAL_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_POSITIONAL_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram {

/// The arrays that are made from positions and sizes alone.
llvm::DenseSet<mlir::Value> findPositional(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_POSITIONAL_H
