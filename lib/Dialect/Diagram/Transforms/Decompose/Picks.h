//===- Picks.h - One element of a row that is also reduced ------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_DECOMPOSE_PICKS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_DECOMPOSE_PICKS_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram {

/// A gather of one element from each row of a product would sum that element
/// again, in another order. If the rows are reduced too, as in a cross-entropy,
/// the two may then fail to cancel. So the element is picked as its row goes
/// by:
///
///   f(p)[m, label[m]]   =>   f(Σ_n select(n = label[m], p[m, n], 0))
void pickFromReducedRows(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_DECOMPOSE_PICKS_H
