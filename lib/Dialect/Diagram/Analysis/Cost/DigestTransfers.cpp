//===- DigestTransfers.cpp - A kernel's transfers, for its model ----------===//

#include "Digest.h"
#include "Positions.h"

using namespace mlir;

namespace ncd::diagram {

unsigned Digest::findTransfer(Value value) const {
  for (auto [index, transfer] : llvm::enumerate(model.transfers))
    if (!transfer.back && model.variables[transfer.variable].value == value)
      return index;
  return none;
}

void Digest::addTransfer(IndexedOp op, unsigned scope) {
  bool back = isa<TransferBackOp>(op);
  KernelModel::Transfer transfer{
      op,
      scope,
      variables.lookup(back ? op->getOperand(0) : op->getResult(0)),
      back,
      op->getOperand(back),
      model.sizes.getBytes(op.getWholeType()),
      position};
  transfer.adds = back && cast<TransferBackOp>(*op).adds();
  transfer.given = getGiven<TransferChoice>(op);
  for (auto [index, axis] : llvm::enumerate(op.getPartType().getAxes())) {
    auto gathers = [name = axis.name](Value indices) {
      return arrayTypeOf(indices).find(name).has_value();
    };
    if (op.getMap().isFunctionOfDim(index) ||
        llvm::any_of(op.getIndices(), gathers))
      transfer.dims.push_back(getDim(op, scope, axis));
  }
  for (Value indices : op.getIndices())
    if (unsigned source = findTransfer(indices); source != none)
      model.transfers[source].steers = model.transfers[source].indexes = true;
  addLayout(transfer);
  model.transfers.push_back(transfer);
}

static bool isOffsetOf(AffineExpr index, unsigned dim) {
  auto sum = dyn_cast<AffineBinaryOpExpr>(index);
  if (!sum || sum.getKind() != AffineExprKind::Add)
    return isa<AffineDimExpr>(index);
  bool left = sum.getLHS().isFunctionOfDim(dim);
  return left != sum.getRHS().isFunctionOfDim(dim) &&
         isOffsetOf(left ? sum.getLHS() : sum.getRHS(), dim);
}

void Digest::addLayout(KernelModel::Transfer &transfer) {
  IndexedOp op = transfer.op;
  const KernelModel::Variable &tile = model.variables[transfer.variable];
  Addresses addresses(model, transfer);
  transfer.strides = addresses.getStrides();
  transfer.alignment = tile.elementBytes;
  transfer.box = !tile.dims.empty();
  llvm::SmallDenseSet<AffineExpr> rows;
  for (auto [position, dim] : llvm::enumerate(tile.dims)) {
    if (transfer.strides[position] == 1)
      transfer.alignment =
          std::max(transfer.alignment,
                   tile.elementBytes * addresses.getVectorWidth(position));
    unsigned index = op.getPartType().find(model.dims[dim].axis).value();
    auto uses =
        llvm::filter_to_vector(op.getMap().getResults(), [&](AffineExpr expr) {
          return expr.isFunctionOfDim(index);
        });
    // Each is a start plus one of the tile's coordinates.
    transfer.box &= uses.size() == 1 && rows.insert(uses.front()).second &&
                    isOffsetOf(uses.front(), index);
  }
  ArrayRef<Axis> axes = op.getWholeType().getAxes();
  transfer.odd = transfer.alignment < 16 && !axes.empty() &&
                 axes.back().isDynamic() &&
                 model.sizes.get(axes.back()) * tile.elementBytes % 16 != 0;
  transfer.box &=
      transfer.alignment == 16 &&
      llvm::all_of(op.getIndices(), [&](Value indices) {
        return model.variables[variables.lookup(indices)].dims.empty();
      });
}

/// Notes along which of the group's axes a streamed load runs more or less
/// often.
void Digest::weighBlocks(const KernelModel::Transfer &transfer) {
  unsigned stream = model.getStream(transfer.scope);
  if (stream == none || transfer.back ||
      model.variables[transfer.variable].level != Level::Shared)
    return;
  for (unsigned dim : model.scopes.front().dims) {
    Outline::GridAxis::Work &work = model.dims[dim].work;
    for (unsigned at = transfer.scope; at != 0; at = model.scopes[at].parent) {
      const Scope &scope = model.scopes[at];
      auto loop = dyn_cast<StreamOp>(scope.op);
      if (at == stream && !scope.controlledByTiles &&
          llvm::is_contained(growing.lookup(at), dim))
        work = Outline::GridAxis::Growing;
      else if (llvm::is_contained(scope.controls, dim) ||
               scope.controlledByData || scope.rare ||
               (loop && loop.getSplit() &&
                loop.getSplitAttr().getAxis().name == model.dims[dim].axis))
        work = std::max(work, Outline::GridAxis::Uneven);
    }
  }
}

} // namespace ncd::diagram
