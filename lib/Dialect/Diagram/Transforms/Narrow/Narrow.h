//===- Narrow.h - Sums of quantized operands --------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_NARROW_NARROW_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_NARROW_NARROW_H

#include "Terms/Terms.h"

#include "ncd/Dialect/Diagram/Transforms/Transforms.h"

namespace ncd::diagram {

/// Tensor cores take 8-bit operands only with rows along the summed axis. Where
/// an argument lies the other way and many blocks read it, a kernel of its own
/// turns it once.
void turnNarrowOperands(mlir::func::FuncOp function, const Budget &budget);

/// The axes of a sum, innermost first, if they are the digits of one position
/// along which quantized numbers lie: a group, a word, and a field of the word.
llvm::SmallVector<unsigned> findPackedAxes(Graph &graph, Term sum);

/// The axes of a product's loaded 8-bit operand, innermost first, if they are
/// the digits of one position, and each block of it has a scale in each step.
llvm::SmallVector<unsigned> findScaledAxes(Graph &graph, Term product,
                                           unsigned side);

/// The conversion of a field of a loaded integer to a float, in logical ops and
/// a subtraction; or `term` itself, if it is no such conversion.
Term unpackField(Graph &graph, Term term);

/// Unpacks the fields that streams or packed loads read, and lets a step's
/// scaled product be added to its sum by an FMA, and the results' 16-bit
/// arithmetic stay in 16 bits. Ranges do not see through the result, so this
/// comes after the rules that need them.
void shortenNarrowSteps(Graph &graph);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_NARROW_NARROW_H
