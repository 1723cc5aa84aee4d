//===- ChooseUnits.cpp - Put contractions on tensor cores -----------------===//

#include "Outline.h"
#include "PackedLoads.h"

namespace ncd::tile {
#define GEN_PASS_DEF_CHOOSEUNITSPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

static Type withElement(Type tile, Type element) {
  return cast<RankedTensorType>(tile).clone(element);
}

static void flipOperand(ContractOp op, unsigned side) {
  if (side == 0)
    op.setLhsTransposed(!op.getLhsTransposed());
  else
    op.setRhsTransposed(!op.getRhsTransposed());
}

/// Makes loaded operands read shared memory, in the order that they lie there.
static void exposeOperands(ContractOp op) {
  for (unsigned side : {0, 1}) {
    while (true) {
      Value operand = op->getOperand(side);
      if (auto load = operand.getDefiningOp<LoadOp>()) {
        loadThroughShared(load);
        continue;
      }
      auto transpose = operand.getDefiningOp<TransposeOp>();
      if (!transpose)
        break;
      op->setOperand(side, transpose.getSource());
      flipOperand(op, side);
    }
  }
}

static void widenSum(ContractOp op, Type sum) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type narrow = op.getType(), wide = withElement(narrow, sum);
  if (Value accumulator = op.getAccumulator())
    op.getAccumulatorMutable().assign(
        arith::ExtFOp::create(builder, wide, accumulator));
  op.getResult().setType(cast<RankedTensorType>(wide));
  builder.setInsertionPointAfter(op);
  auto result = arith::TruncFOp::create(builder, narrow, op.getResult());
  op.getResult().replaceAllUsesExcept(result, result);
}

/// Widens an operand to `element`, or else transposes it.
static void remakeOperand(ContractOp op, unsigned side, Type element) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value operand = op->getOperand(side);
  Type type = operand.getType();
  builder.setInsertionPointAfterValue(operand);
  if (getElement(type) != element)
    return op->setOperand(
        side,
        arith::ExtFOp::create(builder, withElement(type, element), operand));
  op->setOperand(
      side, TransposeOp::create(builder, getTransposedType(type), operand));
  flipOperand(op, side);
}

static void promoteSum(ContractOp op) {
  Value accumulator = op.getAccumulator();
  if (!accumulator)
    return;
  op.getAccumulatorMutable().clear();
  ImplicitLocOpBuilder builder(op.getLoc(), op->getNextNode());
  auto sum = arith::AddFOp::create(builder, accumulator, op.getResult());
  op.getResult().replaceAllUsesExcept(sum, sum);
  // The repair of a sum and its promotion are one FMA.
  if (auto repair = accumulator.getDefiningOp<arith::MulFOp>();
      repair && repair->hasOneUse() &&
      llvm::any_of(repair->getOperands(), llvm::IsaPred<BlockArgument>)) {
    repair.setFastmath(repair.getFastmath() | arith::FastMathFlags::contract);
    sum.setFastmath(arith::FastMathFlags::contract);
  }
}

static void chooseUnit(ContractOp op, KernelOp kernel) {
  exposeOperands(op);
  ncd::Placement placement =
      placeProduct(outlineProduct(op), kernel.getLaunch());
  ncd::recordChoice<ncd::ProductChoice>(op, placement);
  op.setUnit(placement.unit);
  if (placement.sums != getElement(op.getType()))
    widenSum(op, placement.sums);
  if (placement.lhsRemade)
    remakeOperand(op, 0, placement.operands);
  if (placement.rhsRemade)
    remakeOperand(op, 1, placement.operands);
  if (placement.isPromoted())
    promoteSum(op);
}

/// In this form a kernel names its own GPU.
static void eraseStaleMapping(KernelOp kernel) {
  NamedAttrList parameters(ArrayRef<NamedAttribute>{
      {"ncd.target", kernel.getTargetAttr()},
      {"ncd.sms", kernel.getSmsAttr()},
      {"ncd.shared_bytes", kernel.getSharedLimitAttr()},
      {"warps", kernel.getWarpsAttr()},
      {"stages", kernel.getStagesAttr()}});
  if (kernel.cluster() > 1)
    parameters.set("cluster", kernel.getClusterAttr());
  if (ncd::isMappingStale(kernel,
                          parameters.getDictionary(kernel.getContext())))
    ncd::eraseMapping(kernel);
}

namespace {
struct ChooseUnits : ncd::tile::impl::ChooseUnitsPassBase<ChooseUnits> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this)) {
      eraseStaleMapping(kernel);
      for (ContractOp op : collect<ContractOp>(kernel))
        if (!hasLayout(op.getType()))
          chooseUnit(op, kernel);
      llvm::for_each(collect<LoadOp>(kernel), loadOnlyOnce);
      simplify(kernel);
    }
  }
};
} // namespace
