//===- Merges.h - A split that is merged in its own launch ------*- C++ -*-===//
//
// A kernel with `[splits = 8, launches = 1]` runs 8 blocks for each piece of
// its group. Each takes a run of the stream's steps and stores its accumulator.
// The last to do so merges all 8 in order, and alone runs the ops that follow.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_DIALECT_DIAGRAM_IR_MERGES_H
#define NCD_DIALECT_DIAGRAM_IR_MERGES_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram {

/// The stream that could be split so, or null: the kernel's only one that is
/// not rare, with a `merge`, and with nothing written before it.
StreamOp findMergeableStream(KernelOp kernel);

/// That stream, if the kernel's parameters ask for it.
StreamOp findMergedStream(KernelOp kernel);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_IR_MERGES_H
