//===- Positions.h - Evaluating index arithmetic ----------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_POSITIONS_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_POSITIONS_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"
#include "ncd/Support/Interval.h"

namespace ncd::diagram {

/// The values that an array of integers can hold, given the current piece of
/// each axis. Data can be anything.
Interval getInterval(mlir::Value array, const NominalSizes &sizes,
                     llvm::function_ref<Interval(mlir::StringAttr)> getPiece);

/// The widest access to a transfer's tile. A packed load's rows may be shorter
/// than its alignment.
int64_t getAccessBytes(const KernelModel &model,
                       const KernelModel::Transfer &transfer,
                       const Binding &binding);

/// A transfer's indices. Along an axis of a packed load, they count words.
llvm::SmallVector<mlir::AffineExpr>
getDistinctIndices(const KernelModel &model,
                   const KernelModel::Transfer &transfer);

/// Where in its array a transfer finds each position of its axes. An index that
/// comes from data is taken to be 0, and in bounds.
class Addresses {
public:
  Addresses(const KernelModel &model, const KernelModel::Transfer &transfer);

  /// The distance in elements between neighbours along each axis of the tile.
  llvm::SmallVector<int64_t, 2> getStrides() const;

  /// The most elements, of 16 bytes in all, that lie together and aligned along
  /// an axis of the tile, wherever one looks.
  int64_t getVectorWidth(unsigned tileAxis) const;

  // These are exact if `effort` positions cover all that differ, and otherwise
  // come from a sample.

  double getShareInBounds(int64_t effort) const;

  /// The share of a warp's accesses that go to distinct addresses, when it
  /// reads `lanes` vectors of `width` from each row of the tile. Windows can
  /// overlap.
  double getShareDistinct(int64_t lanes, int64_t width, int64_t effort) const;

private:
  using Position = llvm::ArrayRef<int64_t>;

  int64_t get(Position at) const;
  bool isInBounds(Position at) const;

  llvm::SmallVector<mlir::AffineExpr> indices, guards;
  llvm::SmallVector<int64_t> shape, arrayShape, limits;
  /// The shape with at least two positions along each dynamic axis, since code
  /// for one row must suit the next too.
  llvm::SmallVector<int64_t> generalShape;
  /// The positions of the tile's axes among the transfer's.
  llvm::SmallVector<unsigned, 2> tile;
  int64_t elementBytes;
  bool gathersWithinTile = false;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_POSITIONS_H
