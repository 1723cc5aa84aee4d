//===- DigestTransfers.cpp - A kernel's transfers, for its model ----------===//

#include "Digest.h"
#include "Positions.h"

#include "ncd/Mapping/TensorMaps.h"
#include "ncd/Support/Odometer.h"
#include "ncd/Support/Packing.h"

using namespace mlir;

namespace ncd::diagram {

unsigned Digest::findTransfer(Value value) const {
  for (auto [index, transfer] : llvm::enumerate(model.transfers))
    if (!transfer.back && model.variables[transfer.variable].value == value)
      return index;
  return none;
}

/// Notes whether neighbours in a matrix read the same element.
static void findPacking(KernelModel &model,
                        const KernelModel::Transfer &transfer) {
  IndexedOp op = transfer.op;
  KernelModel::Variable &tile = model.variables[transfer.variable];
  if (transfer.back || tile.level != Level::Registers || tile.dims.size() != 2)
    return;
  SmallVector<int64_t, 2> packing;
  for (unsigned dim : tile.dims) {
    StringAttr axis = model.dims[dim].axis;
    if (llvm::any_of(op.getIndices(), [&](Value indices) {
          return arrayTypeOf(indices).find(axis).has_value();
        }))
      return;
    packing.push_back(getPacking(op.getMap().getResults(),
                                 op.getPartType().find(axis).value(),
                                 model.dims[dim].size));
  }
  if (packing[0] * packing[1] > 1)
    tile.packing = packing;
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
  if (model.getStream(scope) != none ||
      op.getPartType().getElementType().isInteger())
    findPacking(model, transfer);
  addLayout(transfer);
  model.transfers.push_back(transfer);
}

/// Whether an index is a start plus at most `longestStep` times a coordinate.
static bool isOffsetOf(AffineExpr index, unsigned dim, int64_t longestStep) {
  return llvm::all_of(getSummands(index).products, [&](auto product) {
    auto [atom, step] = product;
    return !atom.isFunctionOfDim(dim) ||
           (isa<AffineDimExpr>(atom) && step >= 1 && step <= longestStep);
  });
}

/// Whether each of the tile's coordinates runs along a dimension of its own.
static bool isBox(IndexedOp op, SmallVector<AffineExpr> indices,
                  ArrayRef<int64_t> shape, ArrayRef<unsigned> tile) {
  for (unsigned dim : tile)
    joinDigits(indices, shape, dim);
  llvm::SmallDenseSet<AffineExpr> rows;
  return llvm::all_of(tile, [&](unsigned dim) {
    auto uses = llvm::filter_to_vector(
        indices, [&](AffineExpr expr) { return expr.isFunctionOfDim(dim); });
    bool steps = dim != tile.back() && isa<TransferOp>(op);
    return uses.size() == 1 && rows.insert(uses.front()).second &&
           isOffsetOf(uses.front(), dim, steps ? MaxBoxStep : 1);
  });
}

static KernelModel::Transfer::Window
findWindow(IndexedOp op, ArrayRef<int64_t> shape, ArrayRef<unsigned> tile) {
  using enum KernelModel::Transfer::Window;
  ArrayRef<AffineExpr> indices = op.getMap().getResults();
  std::optional<Odometer> odometer = Odometer::match(indices, tile.front());
  if (!odometer || tile.size() != 2 || !isa<TransferOp>(op) ||
      !isBox(op, to_vector(indices), shape, tile.back()))
    return NoWindow;
  ArrayRef<Odometer::Wheel> wheels = odometer->wheels;
  const Odometer::Wheel &top = wheels.back();
  bool countsImages = top.dim == 0 && top.scale == 1 && top.rest == 0;
  size_t slides = wheels.size() - countsImages;
  if (wheels.size() < 2 || int64_t(slides) + 2 > MaxMapRank ||
      top.dim + wheels.size() != wheels.front().dim + 1)
    return NoWindow;
  for (const Odometer::Wheel &wheel : wheels.take_front(slides)) {
    Interval taps = computeInterval(wheel.rest, [&](AffineExpr leaf) {
      auto dim = dyn_cast<AffineDimExpr>(leaf);
      Axis axis = dim ? op.getPartType().getAxes()[dim.getPosition()] : Axis();
      return !dim || axis.isDynamic() ? Interval() : Interval{0, axis.size - 1};
    });
    int64_t half = countWindowOffsets(slides) / 2;
    if (wheel.scale > MaxBoxStep || ShapedType::isDynamic(shape[wheel.dim]) ||
        wheel.rest.isFunctionOfDim(tile.back()) ||
        !taps.isWithin({-half, half - 1}))
      return NoWindow;
  }
  return llvm::all_of(shape.take_front(top.dim),
                      [](int64_t size) { return size == 1; })
             ? AnyTiles
             : WholeTiles;
}

void Digest::addLayout(KernelModel::Transfer &transfer) {
  IndexedOp op = transfer.op;
  const KernelModel::Variable &tile = model.variables[transfer.variable];
  Addresses addresses(model, transfer);
  transfer.strides = addresses.getStrides();
  transfer.alignment = tile.elementBytes;
  SmallVector<unsigned, 2> dims;
  for (auto [position, dim] : llvm::enumerate(tile.dims)) {
    if (transfer.strides[position] == 1)
      transfer.alignment =
          std::max(transfer.alignment,
                   tile.elementBytes * addresses.getVectorWidth(position));
    dims.push_back(op.getPartType().find(model.dims[dim].axis).value());
  }
  ArrayRef<Axis> axes = op.getWholeType().getAxes();
  transfer.odd = transfer.alignment < 16 && !axes.empty() &&
                 axes.back().isDynamic() &&
                 model.sizes.get(axes.back()) * tile.elementBytes % 16 != 0;
  if (dims.empty() || transfer.alignment != 16 ||
      !llvm::all_of(op.getIndices(), [&](Value indices) {
        return model.variables[variables.lookup(indices)].dims.empty();
      }))
    return;
  auto shape = llvm::map_to_vector(axes, [](Axis axis) { return axis.size; });
  transfer.box = isBox(op, getDistinctIndices(model, transfer), shape, dims);
  if (!transfer.box && tile.packing.empty())
    transfer.window = findWindow(op, shape, dims);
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
