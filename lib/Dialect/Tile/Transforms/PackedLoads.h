//===- PackedLoads.h - Loads that repeat each element -----------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_TILE_TRANSFORMS_PACKEDLOADS_H
#define NCD_LIB_DIALECT_TILE_TRANSFORMS_PACKEDLOADS_H

#include "ncd/Dialect/Tile/IR/Tile.h"

namespace ncd::tile {

/// If neighbours in a matrix of integers, or in any that a loop loads, read the
/// same element, as the fields of a word and the members of a group do, copies
/// each element to shared memory once. The read of that smaller buffer repeats
/// them.
///
///   load w[n, k floordiv 8] : 64x256   =>   read (copy w[n, j] : 64x32) :
///   64x256
void loadOnlyOnce(LoadOp load);

} // namespace ncd::tile

#endif // NCD_LIB_DIALECT_TILE_TRANSFORMS_PACKEDLOADS_H
