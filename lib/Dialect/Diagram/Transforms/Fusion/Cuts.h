//===- Cuts.h - Where a function's math is cut into kernels -----*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_CUTS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_CUTS_H

#include "Terms/TermReader.h"

#include "ncd/Dialect/Diagram/Transforms/Transforms.h"

namespace ncd::diagram {

/// A kernel that is yet to be built.
struct Fusion {
  /// The values that it writes to global memory.
  llvm::SmallVector<mlir::Value> results;
  /// The values that it computes, results included. Others may compute them
  /// too.
  llvm::SetVector<mlir::Value> inside;
  llvm::SmallVector<std::string> notes;
  /// Its estimate, as last made.
  double cost = 0;

  /// Whether it runs only if a guard fails, and so has no time worth weighing.
  bool repairs() const;
  /// The values that it reads from global memory.
  llvm::SetVector<mlir::Value> getSources() const;
  /// The part of it that computes `kept`, and reads the values that are stored.
  Fusion cut(llvm::ArrayRef<mlir::Value> kept,
             llvm::function_ref<bool(mlir::Value)> isStored) const;
};

/// Whether an op outside any kernel is math that a kernel must compute.
bool isUnscheduledMath(mlir::Operation *op);

/// Whether a value goes through memory, in a kernel with no other such result.
bool mustBeStored(mlir::Value value);

/// Whether a launch can pass a kernel its arrays and their distinct sizes.
bool fitsParameters(const Graph &graph, llvm::ArrayRef<mlir::Value> results,
                    const AxisSizes &sizes);

/// The sums whose readers must all see the same bits.
llvm::DenseSet<mlir::Value> findSumsToKeep(mlir::func::FuncOp function);

/// Covers a function's math by fusions whose dependences have no cycle.
std::vector<Fusion> chooseFusions(mlir::func::FuncOp function,
                                  const AxisSizes &sizes,
                                  const AxisClasses &classes,
                                  const Budget &budget);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_CUTS_H
