//===- Gathering.h - Copies that a producer's warpgroup makes ---*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_TILE_TRANSFORMS_GATHERING_H
#define NCD_LIB_DIALECT_TILE_TRANSFORMS_GATHERING_H

#include "Utils.h"

namespace ncd::tile {

/// Adds to `slice` the ops that say how often `copy` runs, and what it reads.
mlir::LogicalResult collectGatherSlice(CopyOp copy, Slice &slice);

/// Whether a warpgroup could run that slice and the copy on its own.
bool canGather(CopyOp copy);

/// Divides the tiles and the copies of a producer among its four warps.
void layOutForProducer(mlir::Region &producer);

} // namespace ncd::tile

#endif // NCD_LIB_DIALECT_TILE_TRANSFORMS_GATHERING_H
