//===- Utils.h - What the passes on tiles share -----------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_TILE_TRANSFORMS_UTILS_H
#define NCD_LIB_DIALECT_TILE_TRANSFORMS_UTILS_H

#include "ncd/Dialect/Tile/Analysis/Indexing.h"
#include "ncd/Dialect/Tile/Analysis/SharedMemory.h"
#include "ncd/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"

namespace ncd::tile {

/// The kernels that have yet to go through `pass`, which are now marked as
/// having done so. The caller may replace them.
llvm::SmallVector<KernelOp> claimKernels(mlir::ModuleOp module,
                                         const mlir::Pass &pass);

template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// Removes unused and repeated ops.
void simplify(KernelOp kernel);

/// The conjunction of conditions, of which there must be one. It is a balanced
/// tree, since a bundle limits the depth of an expression.
mlir::Value conjoin(mlir::ImplicitLocOpBuilder &builder,
                    llvm::ArrayRef<mlir::Value> conditions);

/// A layout in which `access` is coalesced and as wide as it can be.
Layout getCoalescedLayout(AccessOpInterface access);
/// Whether a warp that holds `layout` uses whole memory sectors.
bool isCoalesced(AccessOpInterface access, const Layout &layout);
/// Whether a store would do better to go through shared memory.
bool isScattered(StoreOp store);
/// A new buffer that holds `tile`.
mlir::Value writeToShared(mlir::ImplicitLocOpBuilder &builder,
                          mlir::Value tile);
/// Puts `tile.follow` before `first` and `tile.announce` after `last`, for the
/// turn of `first`, which adds.
void takeTurn(AccessOpInterface first, mlir::Operation *last);
/// Makes the access's tile, but not its tile operands, the transpose.
void transposeSubscripts(AccessOpInterface access);
/// Replaces `load` with a copy to shared memory, which the result reads.
CopyOp loadThroughShared(LoadOp load);

using Slice = llvm::SetVector<mlir::Operation *>;
/// Adds to `slice`, in an order fit for cloning, the ops inside `scope` that
/// compute `values`. Fails if those cannot be computed again elsewhere: if they
/// depend on a loop-carried value or on shared memory, or on tiles unless
/// `allowTiles`. It goes no further than the values that are `given`.
mlir::LogicalResult
collectSlice(mlir::ValueRange values, mlir::Operation *scope, bool allowTiles,
             Slice &slice, llvm::function_ref<bool(mlir::Value)> given = {});
/// The values that decide how often `op` runs.
llvm::SmallVector<mlir::Value> getControls(mlir::Operation *op);
/// The slice that a lone thread needs to issue `access`, control flow included.
mlir::LogicalResult collectProducerSlice(AccessOpInterface access,
                                         Slice &slice);

bool isLaggingMaximum(mlir::Operation *op);

/// The first and last ops in the block of `copy` that read what it copies.
std::pair<mlir::Operation *, mlir::Operation *> getReaders(CopyOp copy);

} // namespace ncd::tile

#endif // NCD_LIB_DIALECT_TILE_TRANSFORMS_UTILS_H
