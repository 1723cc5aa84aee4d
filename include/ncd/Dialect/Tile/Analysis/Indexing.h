//===- Indexing.h - What is known about indices and accesses ----*- C++ -*-===//

#ifndef NCD_DIALECT_TILE_ANALYSIS_INDEXING_H
#define NCD_DIALECT_TILE_ANALYSIS_INDEXING_H

#include "ncd/Dialect/Tile/Analysis/TensorMaps.h"
#include "ncd/Support/IndexAlgebra.h"

namespace ncd::tile {

using ncd::Interval;

/// Bounds on an index, or on all the elements of a tile of them.
Interval getInterval(mlir::Value value);
/// Bounds on `expr` over the coordinates of a tile of this shape.
Interval getInterval(mlir::AffineExpr expr, llvm::ArrayRef<int64_t> shape,
                     mlir::ValueRange symbols);

/// The inequalities of an access's guard, each meaning `expr >= 0`.
llvm::ArrayRef<mlir::AffineExpr> getGuards(AccessOpInterface access);

/// The tile dimension along which addresses are closest.
unsigned getMinorDim(AccessOpInterface access);
/// Whether neighbours along `dim` are, as a rule, neighbours in memory.
bool isContiguous(AccessOpInterface access, unsigned dim);
/// The longest run along `dim`, a power of two of at most 16 bytes, such that
/// every run is contiguous, aligned, and wholly inside or outside the guard.
int64_t getVectorWidth(AccessOpInterface access, unsigned dim);

/// A number that divides the stride of one of the array's dimensions.
int64_t getStrideDivisor(AccessOpInterface access, unsigned dim);
/// Indices with the same address as the access's own, in which the dimensions
/// that the tile runs through as one are joined.
llvm::SmallVector<mlir::AffineExpr> getJoinedIndices(AccessOpInterface access);

/// On a kernel: the arrays of its tiles have rows that, if dynamic, are
/// multiples of 16 bytes.
constexpr llvm::StringLiteral AlignedRowsAttrName = "ncd.aligned_rows";

} // namespace ncd::tile

#endif // NCD_DIALECT_TILE_ANALYSIS_INDEXING_H
