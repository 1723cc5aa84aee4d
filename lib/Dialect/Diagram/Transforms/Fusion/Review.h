//===- Review.h - The cost model's word on fusion's cuts --------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_REVIEW_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_REVIEW_H

#include "Cuts.h"

namespace ncd::diagram {

/// Chooses a function's fusions, and improves on them wherever `judge` finds
/// other cuts to be faster at the sizes that are planned for.
std::vector<Fusion> chooseAndReview(mlir::func::FuncOp function,
                                    const AxisSizes &sizes,
                                    const AxisClasses &classes,
                                    const Budget &budget, const Judge &judge);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_REVIEW_H
