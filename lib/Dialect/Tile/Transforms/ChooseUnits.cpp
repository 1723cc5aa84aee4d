//===- ChooseUnits.cpp - Put contractions on tensor cores -----------------===//

#include "Outline.h"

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

// BEGIN
namespace {
/// Subscripts on the pairs of neighbours along one dimension of a matrix. A
/// third dimension tells the two apart.
class PairAlgebra : public ncd::IndexAlgebra {
public:
  PairAlgebra(LoadOp load, unsigned dim)
      : IndexAlgebra(load.getContext()),
        sizes{load.getTileShape()[0], load.getTileShape()[1], 2}, dim(dim) {
    sizes[dim] /= 2;
  }

  /// The value of `expr` for both of a pair, if they agree; else null.
  AffineExpr getShared(AffineExpr expr) {
    AffineExpr position = getAffineDimExpr(dim, context);
    expr = normalize(
        expr.replace(position, position * 2 + getAffineDimExpr(2, context)));
    return expr.isFunctionOfDim(2) ? AffineExpr() : expr;
  }

private:
  Leaf describe(AffineExpr leaf) const override {
    auto position = dyn_cast<AffineDimExpr>(leaf);
    if (!position)
      return {};
    int64_t size = sizes[position.getPosition()];
    return {{0, size - 1}, false, getAffineConstantExpr(size, context)};
  }

  std::array<int64_t, 3> sizes;
  unsigned dim;
};
} // namespace

/// Makes the load half as long along `dim`, if neighbours read the same.
static bool halve(LoadOp load, unsigned dim) {
  SmallVector<int64_t, 2> shape(load.getTileShape());
  if (shape[dim] % 2 != 0)
    return false;
  PairAlgebra algebra(load, dim);
  auto indices = llvm::map_to_vector(
      load.getIndices().getResults(),
      [&](AffineExpr index) { return algebra.getShared(index); });
  // Half of a guard, rounded down, has its sign.
  auto guards = llvm::map_to_vector(getGuards(load), [&](AffineExpr guard) {
    AffineExpr shared = algebra.getShared(guard);
    return shared ? shared : algebra.getShared(guard.floorDiv(2));
  });
  if (llvm::is_contained(indices, AffineExpr()) ||
      llvm::is_contained(guards, AffineExpr()))
    return false;
  unsigned symbols = load.getSymbols().size();
  load.setIndices(AffineMap::get(2, symbols, indices, load.getContext()));
  if (!guards.empty())
    load.setGuardAttr(IntegerSetAttr::get(IntegerSet::get(
        2, symbols, guards, SmallVector<bool>(guards.size(), false))));
  shape[dim] /= 2;
  load.getResult().setType(load.getType().clone(shape));
  return true;
}

static void loadOnlyOnce(LoadOp load) {
  RankedTensorType whole = load.getType();
  if (whole.getRank() != 2 || hasLayout(whole) ||
      !load->getParentOfType<scf::ForOp>() ||
      llvm::any_of(load.getSymbols().getTypes(), isTile))
    return;
  for (unsigned dim : {0, 1})
    while (halve(load, dim))
      ;
  if (load.getType() == whole)
    return;
  Operation *end = load->getNextNode();
  Operation *read = loadThroughShared(load)->getNextNode();
  Operation *last = end->getPrevNode();
  // A transpose follows a read whose buffer lies the other way.
  read->getResult(0).setType(getTransposedType(whole));
  last->getResult(0).setType(whole);
}
// END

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
