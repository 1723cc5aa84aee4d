//===- Taps.h - The axes of a sliding window --------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_AXES_TAPS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_AXES_TAPS_H

#include "Terms/Terms.h"

namespace ncd::diagram {

/// Whether some load takes the positions along `axis` in strides, or as the
/// places of a window, in a dimension that is not its array's last.
bool slidesAcrossRows(Graph &graph, unsigned axis);

/// Whether the positions past an axis's end fall outside an array.
bool endsWithAxis(Graph &graph, ArrayType array,
                  llvm::ArrayRef<mlir::AffineExpr> indices, unsigned axis);

/// In a transposed convolution, a position's remainder by the stride selects
/// the taps, so both operands depend on it. This gives that *phase* an axis of
/// its own, and leaves the quotient to one operand, as a product's tiles need.
void splitPhases(Graph &graph);

/// A short axis that moves a load along aligned rows, so that windows overlap.
std::optional<unsigned> findTaps(Graph &graph, Term load);

/// Where a window slides along an array's rows, gives each of its few taps
/// terms of its own. Their loads then differ by constants, and can share wide
/// accesses.
///
///   Σ_s x[j + s]·w[s]  =>  x[j]·w[0] + x[j + 1]·w[1] + x[j + 2]·w[2]
void unrollTaps(Graph &graph);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_AXES_TAPS_H
