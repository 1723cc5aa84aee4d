//===- Flags.h - Whether a condition holds anywhere -------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_FLAGS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_FLAGS_H

#include "Terms.h"

namespace ncd::diagram {

/// Adds a kernel before `reader` that looks at every element of a condition.
/// Returns the `i1` without axes that tells `reader` whether any holds.
Term holdsAnywhere(Graph &graph, Term condition, KernelOp reader,
                   const llvm::Twine &suffix, llvm::StringRef note,
                   AxisSizes &sizes);

/// A select whose condition ordinary data leaves false.
Term selectRarely(Graph &graph, Term condition, Term yes, Term no);
bool isRareSelect(Term term);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_FLAGS_H
