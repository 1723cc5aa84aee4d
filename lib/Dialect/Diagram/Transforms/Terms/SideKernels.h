//===- SideKernels.h - Kernels that prepare for another ---------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_SIDEKERNELS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_SIDEKERNELS_H

#include "Terms.h"

namespace ncd::diagram {

/// Adds an ungrouped kernel before `place`, with a result for each of the
/// graph's outputs. If an earlier kernel is equal to it, returns that one
/// instead.
KernelOp addSharedKernel(Graph &graph, KernelOp place, const llvm::Twine &name,
                         AxisSizes &sizes);

/// Adds a kernel before `reader` that looks at every element of a condition.
/// Returns the `i1` without axes that tells `reader` whether any holds.
Term holdsAnywhere(Graph &graph, Term condition, KernelOp reader,
                   const llvm::Twine &suffix, llvm::StringRef note,
                   AxisSizes &sizes);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_SIDEKERNELS_H
