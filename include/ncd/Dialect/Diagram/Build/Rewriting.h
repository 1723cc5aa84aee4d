//===- Rewriting.h - Replacing and erasing unscheduled math -----*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_BUILD_REWRITING_H
#define NCD_DIALECT_DIAGRAM_BUILD_REWRITING_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// Writes out, as `diagram.axis` ops, the sizes that views and concatenations
/// give to dynamic axes, so that those ops can be replaced or erased.
void declareImpliedSizes(mlir::func::FuncOp function);

/// The positions of some axes where the arguments' dynamic axes have `size`.
double countPoints(IndexSpace &space, llvm::ArrayRef<Axis> axes, int64_t size);

/// The same where they are long. A
/// rewrite whose gain grows with the data is judged there.
double countLongPoints(IndexSpace &space, llvm::ArrayRef<Axis> axes);

/// Erases the ops whose results are not used, and those that only they used.
void eraseDeadOps(mlir::Block &block);

/// Erases unused ops, views and maps that change nothing, ops that repeat an
/// earlier one, and `diagram.axis` ops that say nothing new. Implied sizes must
/// have been declared.
void removeRedundantOps(mlir::func::FuncOp function);

/// Gives what an element-wise op makes the order of its operand that has all
/// the axes, so that the order of the operands, as in `where(mask, s, -inf)`,
/// decides nothing. The ops after it follow.
void settleAxisOrders(mlir::func::FuncOp function);

/// The array that `build` writes just before an op, which stays.
mlir::Value buildBefore(mlir::Operation *op,
                        llvm::function_ref<mlir::Value(ArrayBuilder &)> build);

/// Replaces each op of a function by the array that `replace` builds in its
/// place, unless that is null, and then removes what has become redundant.
void replaceOps(
    mlir::func::FuncOp function,
    llvm::function_ref<mlir::Value(ArrayBuilder &, mlir::Operation *)> replace);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_BUILD_REWRITING_H
