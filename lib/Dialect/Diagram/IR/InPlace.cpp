//===- InPlace.cpp - Which arrays may be written over ---------------------===//

#include "ncd/Dialect/Diagram/IR/Diagram.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace ncd::diagram {

/// Whether a transfer reads just the places that its kernel's one store writes
/// later in the same step.
static bool readsOwnPlaces(TransferOp read, KernelOp kernel) {
  Value result = kernel.getBody()->getArgument(0);
  auto write = result.hasOneUse()
                   ? dyn_cast<TransferBackOp>(*result.user_begin())
                   : TransferBackOp();
  if (!write || write->getBlock() != read->getBlock() ||
      write->isBeforeInBlock(read) || !read.getIndices().empty() ||
      !write.getIndices().empty() || read.getExtents() != write.getExtents())
    return false;
  SmallVector<AffineExpr> dims;
  for (Axis axis : read.getPartType().getAxes()) {
    std::optional<unsigned> position = write.getPartType().find(axis.name);
    if (!position)
      return false;
    dims.push_back(getAffineDimExpr(*position, read.getContext()));
  }
  return llvm::equal(read.getMap().getResults(), write.getMap().getResults(),
                     [&](AffineExpr from, AffineExpr to) {
                       return simplifyAffineExpr(
                                  from.replaceDims(dims) - to,
                                  write.getMap().getNumDims(),
                                  write.getMap().getNumSymbols()) == 0;
                     });
}

bool isOverwritable(Value value) {
  if (value.getDefiningOp<KernelOp>())
    return llvm::count_if(value.getUses(), [&](OpOperand &use) {
             auto read = dyn_cast<TransferOp>(use.getOwner());
             auto kernel = use.getOwner()->getParentOfType<KernelOp>();
             return !read || !kernel || kernel.getUpdated() != value ||
                    kernel.getBody()->getNumArguments() != 1 ||
                    !readsOwnPlaces(read, kernel);
           }) == 1;
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !value.hasOneUse())
    return false;
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return function &&
         function.getArgAttr(argument.getArgNumber(), "ncd.in_place");
}

/// What a sum adds to `summand`; null if that is not one of its terms.
static AffineExpr removeSummand(AffineExpr sum, AffineExpr summand) {
  if (sum == summand)
    return getAffineConstantExpr(0, sum.getContext());
  if (sum.getKind() != AffineExprKind::Add)
    return {};
  auto parts = cast<AffineBinaryOpExpr>(sum);
  if (AffineExpr rest = removeSummand(parts.getLHS(), summand))
    return rest + parts.getRHS();
  AffineExpr rest = removeSummand(parts.getRHS(), summand);
  return rest ? parts.getLHS() + rest : rest;
}

bool isInPlace(ScatterOp op) {
  if (op->hasAttr(fillsAttrName))
    return true;
  // An index tells an axis's positions apart if it is that position plus
  // something that depends only on axes that are told apart already.
  ArrayType part = op.getPartType();
  llvm::SmallDenseSet<StringAttr> apart;
  auto isSettled = [&](AffineExpr expr) {
    for (auto [position, axis] : llvm::enumerate(part.getAxes())) {
      bool used = expr.isFunctionOfDim(position);
      for (auto [symbol, index] : llvm::enumerate(op.getIndices()))
        used |= expr.isFunctionOfSymbol(symbol) &&
                arrayTypeOf(index).find(axis.name);
      if (used && axis.size != 1 && !apart.contains(axis.name))
        return false;
    }
    return true;
  };
  AffineMap map = op.getMap();
  for (unsigned round = 0; round < part.getRank(); ++round)
    for (auto [position, axis] : llvm::enumerate(part.getAxes()))
      for (AffineExpr index : map.getResults())
        if (AffineExpr rest = removeSummand(
                index, getAffineDimExpr(position, op.getContext()));
            axis.size == 1 || (rest && isSettled(rest)))
          apart.insert(axis.name);
  return !op.getAdd() && isa<BlockArgument>(op.getBase()) &&
         isOverwritable(op.getBase()) &&
         (apart.size() == part.getRank() || op->hasAttr("ncd.distinct"));
}

} // namespace ncd::diagram
