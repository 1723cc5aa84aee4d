//===- Masks.h - What makes the steps of a stream dead ----------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_STREAMS_MASKS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_STREAMS_MASKS_H

#include "Terms/Terms.h"

#include "ncd/Dialect/Diagram/Transforms/Transforms.h"

namespace ncd::diagram {

/// No accumulator or sum of a stream changes where `term` has `value`.
struct Killer {
  Term term;
  double value;
};

/// The conditions along the stream's last axis that make positions dead.
llvm::SmallVector<Killer> findKillers(const Graph &graph, const Stream &stream);

/// With `usually`, while no rare select takes its first branch.
bool isDead(const Graph &graph, const Stream &stream, Killer killer,
            bool usually = false);

/// The value of `term` where `given` has `value`, if that decides it.
std::optional<double> evaluateGiven(Term term, Term given, double value);

/// Has a stream skip the steps outside `[lower, upper)`, which must be dead.
void limitStream(Graph &graph, Stream &stream, Term lower, Term upper);

/// As `streamKernel`, with a look at the streams before they are bounded.
mlir::LogicalResult streamKernel(KernelOp kernel, AxisSizes &sizes,
                                 const Budget &budget,
                                 llvm::function_ref<void(Graph &)> inspect);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_STREAMS_MASKS_H
