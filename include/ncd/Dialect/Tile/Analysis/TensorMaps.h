//===- TensorMaps.h - An access as TMA sees it ------------------*- C++ -*-===//

#ifndef NCD_DIALECT_TILE_ANALYSIS_TENSORMAPS_H
#define NCD_DIALECT_TILE_ANALYSIS_TENSORMAPS_H

#include "ncd/Dialect/Tile/IR/Tile.h"

namespace ncd::tile {

/// The longest axis of a tensor map. TMA's coordinates are signed and have 32
/// bits, and a tile may start at the end.
constexpr int64_t MaxTensorMapSize = (int64_t(1) << 31) - (1 << 20);

/// One dimension of a tensor map: any number of dimensions of the array.
struct TensorMapAxis {
  unsigned firstDim, endDim;
  /// Where a box starts, in its first element's coordinates and the access's
  /// symbols.
  mlir::AffineExpr start;
  /// A limit that the guard sets, in symbols known to the host; or null.
  mlir::AffineExpr bound;
  /// The tile dimension that runs along this axis, and in what steps.
  std::optional<unsigned> tileDim;
  int64_t step = 1;
  bool guarded = false;
  /// If a window slides along it: the rows go from `lower` to `upper` past the
  /// axis's last position, and each is read `tap` further on.
  mlir::AffineExpr tap;
  int64_t lower = 0, upper = 0;
};

/// Boxes cut from a strided array, which is zero outside. The rows of an im2col
/// map's box run through all the axes but the last, like an odometer.
struct TensorMap {
  llvm::SmallVector<TensorMapAxis> axes;
  int64_t boxRows, boxColumns;

  bool isIm2col() const { return axes.size() > 2 && axes[1].tap; }
};

/// The tensor map that moves `buffer` as `access` does, if there is one. The
/// rows are split into a multiple of `shares` boxes.
std::optional<TensorMap> matchTensorMap(AccessOpInterface access,
                                        BufferType buffer, int64_t shares = 1);

/// The tensor map of a `tile.copy` or `tile.copy_out`, whose rows may be shared
/// among a cluster's blocks or a block's warps.
std::optional<TensorMap> matchTensorMap(AccessOpInterface copy);

/// An im2col map's corners follow from the ranges of the copy's symbols. This
/// notes them, since a new order of the blocks makes them harder to see.
void keepSymbolRanges(CopyOp copy);

} // namespace ncd::tile

#endif // NCD_DIALECT_TILE_ANALYSIS_TENSORMAPS_H
