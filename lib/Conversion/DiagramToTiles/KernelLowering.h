//===- KernelLowering.h - The state of lowering one kernel ------*- C++ -*-===//

#ifndef NCD_LIB_CONVERSION_DIAGRAMTOTILES_KERNELLOWERING_H
#define NCD_LIB_CONVERSION_DIAGRAMTOTILES_KERNELLOWERING_H

#include "ncd/Dialect/Diagram/Analysis/FloatRange.h"

#include "ncd/Conversion/DiagramToTiles/DiagramToTiles.h"
#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Mapping/Choices.h"

#include "mlir/IR/Builders.h"

namespace ncd::diagram {

/// The current piece of an axis.
struct Piece {
  Axis axis;
  /// The size of its tile, padding included.
  int64_t size = 1;
  /// Which piece it is; null if the axis is whole.
  mlir::Value number;
  /// In a subloop, how many such pieces make up the one that it walks.
  int64_t parts = 1;

  bool isRagged() const {
    return size > 1 && (axis.isDynamic() || axis.size % (size * parts) != 0);
  }
};

using AxisNames = llvm::SmallVector<mlir::StringAttr, 2>;

/// An on-chip array: a tensor along `axes`, or a scalar if there are none.
struct Tile {
  mlir::Value value;
  AxisNames axes;
  /// What is known of all its elements, and of those past the end of each axis.
  /// Once the scores' padding is -inf, their exponentials need no mask.
  std::optional<FloatRange> all;
  llvm::SmallDenseMap<mlir::StringAttr, FloatRange, 2> padding{0};

  /// Of the padding along `axis`; of all elements if that is null.
  FloatRange getRange(mlir::StringAttr axis = {}) const;
};

/// Builds an index from expressions in SSA values.
class IndexBuilder {
public:
  IndexBuilder(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  mlir::AffineExpr getSymbol(mlir::Value value);
  /// The position within its tile, along a dimension of the enclosing generic.
  mlir::AffineExpr getTileIndex(unsigned dimension);
  /// The position along a piece's axis, in a generic that iterates over `axes`.
  mlir::AffineExpr getPosition(const Piece &piece, const AxisNames &axes = {});
  mlir::Value apply(mlir::AffineExpr expr);
  mlir::Value minimum(llvm::ArrayRef<mlir::AffineExpr> exprs);
  mlir::Value maximum(llvm::ArrayRef<mlir::AffineExpr> exprs);

private:
  std::pair<mlir::AffineMap, llvm::SmallVector<mlir::Value>>
  getMap(llvm::ArrayRef<mlir::AffineExpr> exprs);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  llvm::SmallVector<mlir::Value> dims, symbols;
};

class KernelLowering {
public:
  KernelLowering(mlir::OpBuilder &builder, KernelOp kernel,
                 const HostValues &host, const AxisSizes &sizes)
      : builder(builder), kernel(kernel), host(host), sizes(sizes),
        sizing(kernel), loc(kernel.getLoc()) {}

  mlir::LogicalResult run();

private:
  // Loops.cpp
  mlir::LogicalResult findPieces();
  mlir::AffineExpr getExtent(IndexBuilder &indices, Axis axis);
  mlir::AffineExpr countPieces(IndexBuilder &indices, Axis axis);
  void enter(IndexBuilder &indices, llvm::ArrayRef<RelabelAttr> relabels,
             mlir::AffineExpr number, llvm::ArrayRef<mlir::AffineExpr> counts);
  void lowerBlock(mlir::Block &block);
  llvm::SmallVector<mlir::Value> lowerRegion(mlir::Region &region);
  void lower(StreamOp op);
  void lower(IfOp op);
  void lower(PieceOp op);
  AxisNames getTileAxes(ArrayType type) const;
  mlir::Type getTileType(const AxisNames &axes, mlir::Type element) const;
  void define(mlir::ValueRange arrays, mlir::ValueRange values);
  llvm::SmallVector<mlir::Value> getValues(mlir::ValueRange arrays);

  // Subloops.cpp
  bool spansParts(TransferOp op) const;
  void forEachPart(llvm::function_ref<void()> body);
  void lowerInParts(TransferOp op);
  void lowerSubloop(StreamOp op);

  // TileMath.cpp
  using Body = llvm::function_ref<mlir::Value(mlir::ValueRange)>;
  Tile createMap(llvm::ArrayRef<Tile> inputs, const AxisNames &axes,
                 mlir::Type element, Body body, mlir::Value init = {});
  mlir::AffineMap getMap(const AxisNames &loops, const AxisNames &axes) const;
  Tile createSplat(mlir::TypedAttr value, const AxisNames &axes);
  Tile align(const Tile &tile, const AxisNames &axes);
  Tile convert(const Tile &tile, mlir::Type element);
  Tile pad(Tile tile, mlir::StringAttr axis, mlir::TypedAttr value);
  Tile getPadded(mlir::Value array, mlir::ArrayAttr axes,
                 mlir::TypedAttr value);
  Tile reduce(Combiner combiner, Tile tile, const AxisNames &kept,
              const std::optional<Tile> &init);
  Tile lowerReduction(mlir::Operation *op, const std::optional<Tile> &init);
  MapOp getAccumulatingMap(mlir::Operation *op) const;
  void lower(MapOp op);
  void lower(IndexOp op);

  // Scans.cpp
  mlir::LogicalResult checkScan(ScanOp op);
  Tile padDecay(ScanOp op, const Tile &decay);
  Tile lowerStep(ScanOp op);
  Tile lowerScan(ScanOp op);

  // Transfers.cpp
  struct Address {
    llvm::SmallVector<mlir::Value> indices;
    /// Null if the element is always within bounds.
    mlir::Value guard;
  };
  void require(Address &address, mlir::Value index, mlir::Value bound);
  Address getAddress(IndexedOp op, mlir::Value buffer, const AxisNames &axes,
                     mlir::ValueRange lookups);
  mlir::Value getTurn(TransferBackOp op);
  void lower(TransferOp op);
  void lower(TransferBackOp op);
  mlir::Value loadElement(mlir::Value buffer, const Address &address);
  void storeElement(mlir::Value element, mlir::Value buffer,
                    const Address &address, bool adds = false);
  void storeTile(const Tile &tile, mlir::Value buffer,
                 llvm::function_ref<Address()> locate);

  // Merges.cpp
  mlir::Value allocateForGroups(llvm::ArrayRef<int64_t> inner,
                                mlir::Type element);
  mlir::Value allocateParts(ArrayType type);
  Address getPartAddress(mlir::Value group, mlir::Value part,
                         const AxisNames &axes);
  /// Leaves the builder in the branch that only the last block takes.
  void mergeParts(StreamOp op);

  mlir::OpBuilder &builder;
  KernelOp kernel;
  const HostValues &host;
  const AxisSizes &sizes;
  Pieces sizing;
  mlir::Location loc;
  /// The kernel's loop over blocks, before which the host's values go.
  mlir::Operation *launch = nullptr;
  llvm::DenseMap<mlir::StringAttr, Piece> pieces;
  llvm::DenseMap<mlir::Value, Tile> tiles;
  /// The stream that is split and merged in this launch, if any, and the axis
  /// that its parts add to the grid.
  StreamOp merged;
  RelabelAttr splitAxis;
  /// One of the kernel's subloops, which are all alike; or null.
  StreamOp subloop;
  /// The transfers that subloops walk through, a tile for each part.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Tile>> parts;
};

} // namespace ncd::diagram

#endif // NCD_LIB_CONVERSION_DIAGRAMTOTILES_KERNELLOWERING_H
