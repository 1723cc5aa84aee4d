//===- Totals.cpp - Counts from data whose total is promised --------------===//

#include "Totals.h"

#include "Positions.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace ncd::diagram {

/// The scalar op or the array that an element comes from, through maps.
static Value getOrigin(Value value) {
  while (true) {
    auto element = dyn_cast<BlockArgument>(value);
    if (element && isa<MapOp>(element.getOwner()->getParentOp()))
      value =
          element.getOwner()->getParentOp()->getOperand(element.getArgNumber());
    else if (auto map = value.getDefiningOp<MapOp>())
      value = map.getBody()->back().getOperand(0);
    else
      return value;
  }
}

static Interval getRange(const KernelModel &model, unsigned scope,
                         Value value) {
  return getInterval(value, model.sizes, [&](StringAttr axis) {
    unsigned dim = model.findDim(scope, axis);
    return Interval{0, dim == KernelModel::none ? 0 : model.dims[dim].size - 1};
  });
}

static ArrayRef<Axis> getAxes(Operation *scalar) {
  return cast<MapOp>(scalar->getParentOp()).getType().getAxes();
}

/// The mean of a scalar op's results, if it promises their total.
static std::optional<double> getMean(const KernelModel &model, unsigned scope,
                                     Operation *op) {
  if (!isa_and_present<arith::MaxSIOp>(op) || !op->hasAttr(totalAttrName))
    return std::nullopt;
  double mean = -double(getRange(model, scope, op->getOperand(1)).low);
  for (Axis axis : getAxes(op))
    mean /= std::max(1.0, double(model.sizes.get(axis)));
  return std::max(mean, 0.0);
}

std::optional<double> getTypicalSteps(const KernelModel &model, unsigned stream,
                                      const Binding &binding) {
  const KernelModel::Scope &scope = model.scopes[stream];
  auto loop = dyn_cast<StreamOp>(scope.op);
  if (!scope.controlledByData || !loop || !loop.getUpper())
    return std::nullopt;
  SetVector<Value> slice;
  slice.insert(getOrigin(loop.getUpper()));
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (!op || isa<TransferOp, StreamOp>(op))
      continue;
    std::optional<double> mean = getMean(model, stream, op);
    if (!mean) {
      for (Value operand : op->getOperands())
        slice.insert(getOrigin(operand));
      continue;
    }
    double rows = 1;
    for (Axis axis : getAxes(op))
      if (unsigned dim = model.findDim(stream, axis.name);
          dim != KernelModel::none)
        rows *= double(model.getTile(dim, binding));
    // The greatest count is at most their sum, and by Bernstein's inequality
    // this near their mean, if what they count falls at random.
    double spread = std::log(rows);
    double greatest = *mean + std::sqrt(2 * *mean * spread) + spread / 3;
    return std::min(rows * *mean,
                    std::ceil(greatest / double(model.getTile(scope.dims.back(),
                                                              binding))));
  }
  return std::nullopt;
}

/// The transfers that a bound is computed from, element by element.
static SmallVector<TransferOp> findSources(Value bound) {
  SmallVector<TransferOp> sources;
  SetVector<Value> slice;
  slice.insert(bound);
  for (size_t next = 0; next < slice.size(); ++next)
    if (auto transfer = slice[next].getDefiningOp<TransferOp>())
      sources.push_back(transfer);
    else if (Operation *op = slice[next].getDefiningOp();
             isa_and_present<MapOp, ReduceOp>(op))
      slice.insert_range(op->getOperands());
  return sources;
}

std::optional<unsigned> findSegments(const KernelModel &model,
                                     unsigned stream) {
  auto loop = dyn_cast<StreamOp>(model.scopes[stream].op);
  if (!model.scopes[stream].controlledByData || !loop || !loop.getLower())
    return std::nullopt;
  for (TransferOp begin : findSources(loop.getLower()))
    for (TransferOp end : findSources(loop.getUpper())) {
      IndexedOp first = begin, second = end;
      if (begin.getOperands() != end.getOperands() ||
          begin.getType() != end.getType() || begin.getType().getRank() != 1 ||
          first.getMap().getNumResults() != 1 ||
          second.getMap().getResult(0) != first.getMap().getResult(0) + 1)
        continue;
      unsigned dim = model.findDim(stream, begin.getType().getAxes()[0].name);
      if (dim != KernelModel::none && !model.dims[dim].isTiled())
        return dim;
    }
  return std::nullopt;
}

std::optional<double> getLiveShare(const KernelModel &model,
                                   const KernelModel::Transfer &transfer) {
  IndexedOp op = transfer.op;
  for (Value index : op.getIndices()) {
    auto choice = getOrigin(index).getDefiningOp<arith::SelectOp>();
    if (!choice ||
        getRange(model, transfer.scope, choice.getFalseValue()).high >= 0)
      continue;
    auto test = getOrigin(choice.getCondition()).getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::slt)
      continue;
    if (std::optional<double> mean = getMean(
            model, transfer.scope, getOrigin(test.getRhs()).getDefiningOp())) {
      auto last = double(getRange(model, transfer.scope, test.getLhs()).high);
      return std::min(1.0, *mean / std::max(1.0, last + 1));
    }
  }
  return std::nullopt;
}

} // namespace ncd::diagram
