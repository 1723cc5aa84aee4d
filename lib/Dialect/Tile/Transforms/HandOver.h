//===- HandOver.h - Scalars that a producer cannot compute ------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_TILE_TRANSFORMS_HANDOVER_H
#define NCD_LIB_DIALECT_TILE_TRANSFORMS_HANDOVER_H

#include "Utils.h"

namespace ncd::tile {

/// Whether a value is an integer that the warps find together, once a block,
/// as a bound that they scan data for.
bool isHandedOver(mlir::Value value);

/// Adds to `slice` the ops that a lone thread needs for `values`, up to those
/// that are handed over.
mlir::LogicalResult collectScalarSlice(mlir::ValueRange values, KernelOp kernel,
                                       Slice &slice);

/// The values that are handed over for the sake of `access`.
llvm::SmallVector<mlir::Value> findHandedOver(AccessOpInterface access);

/// An outward ring of one slot, for one such value.
struct HandOver {
  HandOver(mlir::OpBuilder &builder, mlir::Value value);

  void send() const;
  mlir::Value receive(mlir::OpBuilder &builder) const;

  mlir::Value value, ring, storage;
};

} // namespace ncd::tile

#endif // NCD_LIB_DIALECT_TILE_TRANSFORMS_HANDOVER_H
