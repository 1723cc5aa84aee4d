//===- Carry.h - A causal sum as a state and a diagonal block ---*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_CARRY_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_CARRY_H

#include "Factors.h"

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// bf16 holds no number below 2^-133, where f32 goes on to 2^-149, and tensor
/// cores may flush below 2^-126. What is rounded to it is first made this much
/// larger.
constexpr double lift = 0x1p23;

struct Chunking {
  int64_t length;
  /// Whether one kernel walks the chunks where it can. Otherwise the states are
  /// stored, and all the chunks are then worked on at once.
  bool onChip;
  /// Whether the sum is `lift` times a recurrence, so that the program does not
  /// compute even the scores within a chunk.
  bool unrolled;
};

/// Writes the graph's output, which is `original`, in chunks. It is NaN
/// wherever that may have overflowed or lost a term.
mlir::Value writeInChunks(ArrayBuilder &builder, Graph &graph,
                          const CausalSum &sum, mlir::Value original,
                          Chunking how);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_CAUSAL_CARRY_H
