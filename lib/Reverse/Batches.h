//===- Batches.h - Batch axes that were merged for a product ----*- C++ -*-===//

#ifndef NCD_LIB_REVERSE_BATCHES_H
#define NCD_LIB_REVERSE_BATCHES_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram::reversing {

/// Where a contraction's operand divides a batch axis, splits that axis, from
/// there to the next contraction:
///
///   Σ_d q[h, d]·k[h floordiv 4, d]   =>   Σ_d q[4·o + i, d]·k[o, d]
///
/// The operands' gradients then have axes in common, so that one kernel can
/// give them all, and that of a repeated operand is a plain sum.
void splitBatches(mlir::func::FuncOp function);

} // namespace ncd::diagram::reversing

#endif // NCD_LIB_REVERSE_BATCHES_H
