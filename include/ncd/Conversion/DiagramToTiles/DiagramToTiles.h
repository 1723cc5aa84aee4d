//===- DiagramToTiles.h - A scheduled kernel as loops on tiles --*- C++ -*-===//

#ifndef NCD_CONVERSION_DIAGRAMTOTILES_DIAGRAMTOTILES_H
#define NCD_CONVERSION_DIAGRAMTOTILES_DIAGRAMTOTILES_H

#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"

namespace ncd::diagram {

/// What the host function around a kernel provides.
struct HostValues {
  /// The memref of a global array: a source or a result of the kernel.
  llvm::function_ref<mlir::Value(mlir::Value)> getBuffer;
  /// The size of the dynamic axis with this name, as an index.
  llvm::function_ref<mlir::Value(mlir::StringAttr)> getExtent;
};

/// Builds the `scf.forall` of a kernel whose sizes are all bound. The kernel
/// itself is left as it is. Uses the affine, arith, bufferization, gpu, linalg,
/// math, memref, scf and tensor dialects.
mlir::LogicalResult lowerKernel(mlir::OpBuilder &builder, KernelOp kernel,
                                const AxisSizes &sizes, const HostValues &host);

} // namespace ncd::diagram

#endif // NCD_CONVERSION_DIAGRAMTOTILES_DIAGRAMTOTILES_H
