//===- Kernels.h - A fusion as kernels --------------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_KERNELS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_KERNELS_H

#include "Cuts.h"

namespace ncd::diagram {

/// Adds the kernel for a fusion, and one for its finish if its blocks are to
/// add up a sum. Returns the arrays that stand for the fusion's results.
mlir::FailureOr<llvm::SmallVector<mlir::Value>>
createKernels(const Fusion &fusion, mlir::func::FuncOp function,
              AxisSizes &sizes, const AxisClasses &classes,
              llvm::SmallVectorImpl<KernelOp> &kernels);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_KERNELS_H
