//===- Recurrences.h - A contracted recurrence as a causal sum --*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_RECURRENCES_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_RECURRENCES_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// If `op` is `Σ_d q[t, d]·h[t, d, e]`, where `h` is a recurrence of the outer
/// products `k[t, d]·v[t, e]`, writes `lift` times that before it, as a sum
/// over the earlier `t` of two matrix products. It does so where the operands
/// and the result are all bf16, and the axis is longer than `least`; else gives
/// null.
mlir::Value unrollRecurrence(mlir::Operation *op, int64_t least);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_RECURRENCES_H
