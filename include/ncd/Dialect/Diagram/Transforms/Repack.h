//===- Repack.h - Copying operands to where loads are wide ------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_TRANSFORMS_REPACK_H
#define NCD_DIALECT_DIAGRAM_TRANSFORMS_REPACK_H

#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"

namespace ncd::diagram {

/// Mark a kernel that makes such a copy, and one that reads such copies.
constexpr llvm::StringLiteral repacksAttrName = "ncd.repacks",
                              repackedAttrName = "ncd.repacked";

/// Whether a kernel is untiled, and has a product or what may be a window.
bool mayRepack(KernelOp kernel);

/// The typical work of a kernel's products and windows, as FLOPs of the tensor
/// cores, if `repackOperands` would change it; and otherwise 0.
double countAwkwardFlops(KernelOp kernel, const AxisSizes &sizes);

/// Has an untiled kernel's products and windows read copies of the operands
/// whose rows cannot be loaded 16 bytes at a time. A copy has another dimension
/// last, or its rows padded with zeros:
///
///   x[b, c, i + r, j + s]  =>  copy[b, i + r, j + s, c]
///   x[m, k], with k < 999  =>  copy[m, k], with k < 1000
///
/// Returns the kernels that it added to make them; an equal one is shared.
llvm::SmallVector<KernelOp> repackOperands(KernelOp kernel, AxisSizes &sizes);

/// The untiled kernel that could write a copy in place of its original, if no
/// kernel but `reader` needs that; or null.
KernelOp findCopyWriter(KernelOp copy, KernelOp reader);

/// Has that kernel do so, and erases `copy`.
void foldCopy(KernelOp copy, KernelOp writer);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_REPACK_H
