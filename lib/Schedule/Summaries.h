//===- Summaries.h - Where a mask is worth a summary ------------*- C++ -*-===//

#ifndef NCD_LIB_SCHEDULE_SUMMARIES_H
#define NCD_LIB_SCHEDULE_SUMMARIES_H

#include "Pinner.h"

namespace ncd {

/// Streams the kernels whose masks are arrays over the live blocks only, where
/// the kernels that find those take little time beside them.
mlir::LogicalResult summariseMasks(mlir::func::FuncOp function, const Gpu &gpu,
                                   const Pinner &pinner, Searcher &searcher);

} // namespace ncd

#endif // NCD_LIB_SCHEDULE_SUMMARIES_H
