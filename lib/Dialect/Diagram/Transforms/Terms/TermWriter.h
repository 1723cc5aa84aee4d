//===- TermWriter.h - From terms to ops -------------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_TERMWRITER_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_TERMWRITER_H

#include "Terms.h"

namespace ncd::diagram {

/// Replaces a kernel's body by the graph's outputs, inside a group if
/// `grouped`, and adds the graph's notes to its derivation, and the axes that
/// it declares to `sizes`. Each term goes to the outermost loop that it can,
/// and each run of scalar terms becomes one map. With a `gate`, all of that
/// goes in a rare stream, which takes one step if the gate holds.
void writeKernel(Graph &graph, KernelOp kernel, AxisSizes &sizes, bool grouped,
                 Term gate = nullptr);

/// Declares the size of a dynamic axis at the builder's place. `getAxis` names
/// the axis whose size a symbol of `size` is.
AxisOp declareAxis(mlir::OpBuilder &builder, mlir::Location loc,
                   mlir::StringAttr name, mlir::AffineExpr size,
                   llvm::function_ref<mlir::StringAttr(unsigned)> getAxis);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_TERMWRITER_H
