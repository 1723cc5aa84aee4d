//===- IdleWarps.h - Work that some warps have no part in -------*- C++ -*-===//

#ifndef NCD_LIB_CONVERSION_TILETONVGPU_IDLEWARPS_H
#define NCD_LIB_CONVERSION_TILETONVGPU_IDLEWARPS_H

#include "ncd/Dialect/Tile/IR/Tile.h"

namespace ncd::tile {

/// The warps that hold a tile, if its rows are those of fragments and end
/// before the last warpgroup's; else 0.
int64_t countHolders(mlir::Type type, int64_t warps);

/// Consecutive ops on tiles whose rows all lie in the block's first warps, such
/// as the scores that one warpgroup computes for two. The others branch past.
struct PartialRun {
  llvm::SmallVector<mlir::Operation *> ops;
  int64_t warps = 0;
  /// What later ops read.
  llvm::SmallVector<mlir::Value> results;

  /// The run that starts at `first`, which may have no ops.
  static PartialRun find(mlir::Operation *first);
};

} // namespace ncd::tile

#endif // NCD_LIB_CONVERSION_TILETONVGPU_IDLEWARPS_H
