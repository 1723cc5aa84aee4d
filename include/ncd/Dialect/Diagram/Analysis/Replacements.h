//===- Replacements.h - Results that take an argument's memory --*- C++ -*-===//
//
// An argument marked `ncd.replaced_by = N` is one whose caller wants result N
// in its place. The result is written over it if no kernel could tell. If one
// could, the result has memory of its own, and the caller copies it back.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_REPLACEMENTS_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_REPLACEMENTS_H

#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"

namespace ncd::diagram {

/// An argument, and the number of the result that is to replace it.
struct Replacement {
  mlir::BlockArgument argument;
  unsigned result;
  /// Why the result needs memory of its own; empty if it is written in place.
  llvm::StringRef obstacle;
};

/// Reports a mark that names no result of the argument's element type and rank.
mlir::LogicalResult checkReplacements(mlir::func::FuncOp function);

/// Moves the kernels that read an argument ahead of the one that writes its
/// replacement, unless they need that kernel.
void readBeforeReplacing(mlir::func::FuncOp function);

/// For a function whose kernels are final. It lists those that a kernel
/// `updates` too.
llvm::SmallVector<Replacement> findReplacements(mlir::func::FuncOp function,
                                                const AxisSizes &sizes);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_REPLACEMENTS_H
