//===- Repacking.h - Where a copy of an operand pays ------------*- C++ -*-===//

#ifndef NCD_LIB_SCHEDULE_REPACKING_H
#define NCD_LIB_SCHEDULE_REPACKING_H

#include "Pinner.h"

namespace ncd {

/// Has the untiled kernels read copies of their awkward operands, where the
/// predicted time or a pin says so.
mlir::LogicalResult repackWhereItPays(mlir::func::FuncOp function,
                                      const Gpu &gpu, const Pinner &pinner,
                                      Searcher &searcher);

} // namespace ncd

#endif // NCD_LIB_SCHEDULE_REPACKING_H
