//===- Covers.h - Loads that share wide accesses ----------------*- C++ -*-===//

#ifndef NCD_DIALECT_TILE_ANALYSIS_COVERS_H
#define NCD_DIALECT_TILE_ANALYSIS_COVERS_H

#include "ncd/Dialect/Tile/Analysis/Indexing.h"
#include "ncd/Mapping/Covers.h"

namespace ncd::tile {

/// Where an access goes, for each run of `width` elements along `dim`.
struct Runs {
  unsigned dim;
  int64_t width;
  llvm::SmallVector<mlir::AffineExpr> indices, guards;
};

/// A load whose runs are the elements `shift + step * n` of aligned spans.
struct Cover {
  int64_t shift, step;
  llvm::SmallVector<std::pair<CoverSpan, Runs>> spans;
};

/// The cover of a load that has a neighbour along its array's rows.
std::optional<Cover> findCover(LoadOp load);

} // namespace ncd::tile

#endif // NCD_DIALECT_TILE_ANALYSIS_COVERS_H
