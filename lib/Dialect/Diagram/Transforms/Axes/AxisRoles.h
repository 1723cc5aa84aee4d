//===- AxisRoles.h - Which axes are grouped, streamed or whole --*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_AXES_AXISROLES_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_AXES_AXISROLES_H

#include "Terms/Queries.h"

#include "ncd/Dialect/Diagram/Transforms/Transforms.h"

namespace ncd::diagram {

/// Where a product reads a slice of an earlier one's operand, cuts the earlier
/// one in two, so that both read the slice from one tile.
///
///   s = Σ_d q[d]·c[x, d]         s = Σ_e q[e]·c[x, e] + Σ_r q[512 + r]·c[x,
///   512 + r] o = Σ_x f(s)·c[x, e]    =>   o = Σ_x f(s)·c[x, e]
void shareOperands(Graph &graph);

/// Chooses the axes that tiles extend along, at most two for any term, and
/// merges short ones with their neighbours. Grouped axes stay as they are.
void chooseTiledAxes(Graph &graph);

/// Groups the outputs' axes along which blocks share no work, and those over
/// which they can add up an output that needs no finish.
void chooseGroupedAxes(Graph &graph, const Budget &budget);

/// Streams each other axis, unless holding it whole saves a pass or a loop.
void chooseStreamedAxes(Graph &graph, const Budget &budget);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_AXES_AXISROLES_H
