//===- Estimate.h - The rough cost of a kernel that might be ----*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_ESTIMATE_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_ESTIMATE_H

#include "Axes/AxisRoles.h"

namespace ncd::diagram {

/// Schedules a graph with typical sizes, and returns its time in units of one
/// byte of global traffic; infinite if no tiles fit on chip. Fusion asks this
/// of thousands of kernels that are never built, so it counts on terms, and
/// only what tells one cut from another: traffic, repeated work and idle SMs.
double estimateCost(Graph &graph, const Budget &budget);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_ESTIMATE_H
