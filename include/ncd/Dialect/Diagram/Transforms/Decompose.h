//===- Decompose.h - Reducing math to its core ops --------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_TRANSFORMS_DECOMPOSE_H
#define NCD_DIALECT_DIAGRAM_TRANSFORMS_DECOMPOSE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ncd::diagram {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ncd/Dialect/Diagram/Transforms/Decompose.inc"

/// Replaces each `diagram.call` by its callee's ops, broadcast over the further
/// axes that they depend on, and erases the private diagrams. An op's location
/// becomes `callsite("callee"(its own) at the call's)`.
mlir::LogicalResult inlineCalls(mlir::ModuleOp module);

/// Inlines calls, and rewrites concatenations and scatters.
///
///   diagram.scatter add %u into %zero [i = y + r]
///     =>  diagram.reduce add (diagram.view %u [y = i - r]) over [r]
mlir::LogicalResult decomposeDiagram(mlir::ModuleOp module);

/// The same, but leaves the scatters that would be sorted: as sums, whose
/// derivative is a gather, or on integers, which have none.
mlir::LogicalResult decomposeToReverse(mlir::ModuleOp module);

/// Takes the reshapes from between a product and the lookup of its weights, so
/// that its gradients will be grouped as it is.
void exposeLookedUpProducts(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_DECOMPOSE_H
