//===- Rewriting.cpp - Replacing and erasing unscheduled math -------------===//

#include "ncd/Dialect/Diagram/Build/Rewriting.h"

#include "ncd/Dialect/Diagram/Build/AxisNames.h"
#include "ncd/Dialect/Diagram/IR/Origin.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace ncd::diagram {

void declareImpliedSizes(func::FuncOp function) {
  DenseSet<StringAttr> sized;
  for (Type type : function.getArgumentTypes())
    if (auto array = dyn_cast<ArrayType>(type))
      for (Axis axis : array.getAxes())
        if (axis.isDynamic())
          sized.insert(axis.name);
  IndexSpace space(function.getContext());
  for (Operation &op : function.front()) {
    auto declare = [&](StringAttr name, AffineExpr size) {
      OpBuilder builder(&op);
      IndexSpace::Local local = space.localize(size, {});
      AxisOp::create(builder, op.getLoc(), name.getValue(), local.map,
                     local.extents);
    };
    if (auto declaration = dyn_cast<AxisOp>(op)) {
      sized.insert(declaration.getAxisAttr());
    } else if (isa<CallOp>(op)) {
      for (Value result : op.getResults())
        for (Axis axis : arrayTypeOf(result).getAxes())
          if (axis.isDynamic())
            sized.insert(axis.name);
    } else if (auto view = dyn_cast<ViewOp>(op)) {
      for (auto [old, index] :
           llvm::zip(view.getWholeType().getAxes(), space.getIndices(view)))
        if (Axis axis = space.getAxis(index);
            axis.isDynamic() && sized.insert(axis.name).second)
          declare(axis.name, space.sizeOf(old));
    } else if (auto concat = dyn_cast<ConcatOp>(op)) {
      AffineExpr total = space.number(0);
      for (Axis axis : getJoinedAxes(concat))
        total = total + space.sizeOf(axis);
      if (!getNumber(total)) {
        declare(concat.getAxisAttr(), total);
        sized.insert(concat.getAxisAttr());
      }
    }
  }
}

double countPoints(IndexSpace &space, ArrayRef<Axis> axes, int64_t size) {
  double count = 1;
  for (Axis axis : axes)
    count *= double(computeInterval(space.sizeOf(axis), [&](AffineExpr) {
                      return Interval{size, size};
                    }).high);
  return count;
}

double countLongPoints(IndexSpace &space, ArrayRef<Axis> axes) {
  constexpr int64_t longSize = 32768;
  return countPoints(space, axes, longSize);
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

static bool changesNothing(Operation &op) {
  if (!isa<ViewOp, MapOp>(op) || op.getNumOperands() != 1 ||
      op.getOperand(0).getType() != op.getResult(0).getType())
    return false;
  if (auto view = dyn_cast<ViewOp>(op))
    return view.getMap().isIdentity();
  Block *body = cast<MapOp>(op).getBody();
  return body->getTerminator()->getOperand(0) == body->getArgument(0);
}

static void removeKnownSizes(Block &body) {
  IndexSpace space(body.getParentOp()->getContext());
  DenseSet<AffineExpr> knownZero{space.number(0)};
  for (AxisOp op : llvm::make_early_inc_range(body.getOps<AxisOp>())) {
    AffineExpr difference =
        space.simplify(space.sizeOf({op.getAxisAttr(), ShapedType::kDynamic}) -
                       space.getSize(op));
    if (!knownZero.insert(difference).second)
      op.erase();
  }
}

namespace {
/// An op that serves two calls belongs to neither.
struct LocationMerger : RewriterBase::Listener {
  using Listener::notifyOperationReplaced;
  void notifyOperationReplaced(Operation *op, ValueRange results) override {
    if (Operation *kept =
            results.empty() ? nullptr : results[0].getDefiningOp())
      kept->setLoc(getCommonLoc(kept->getLoc(), op->getLoc()));
  }
};
} // namespace

void removeRedundantOps(func::FuncOp function) {
  Block &body = function.front();
  for (Operation &op : body)
    if (changesNothing(op))
      op.replaceAllUsesWith(op.getOperands());
  eraseDeadOps(body);
  removeKnownSizes(body);
  LocationMerger merger;
  IRRewriter rewriter(function.getContext(), &merger);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

/// Changes the order of an array's axes, unless a user depends on it.
static bool reorder(Value array, ArrayRef<Axis> axes) {
  ArrayType old = arrayTypeOf(array);
  if (old.getAxes() == axes ||
      !llvm::all_of(
          array.getUsers(),
          llvm::IsaPred<MapOp, ReduceOp, ContractOp, ViewOp, GatherOp>))
    return false;
  auto places = llvm::map_to_vector(
      axes, [&](Axis axis) { return old.find(axis.name).value_or(0); });
  for (OpOperand &use : array.getUses())
    if (auto reader = dyn_cast<IndexedOp>(use.getOwner());
        reader && use.getOperandNumber() == 0)
      reader->setAttr("map",
                      AffineMapAttr::get(reader.getMap().getSubMap(places)));
  array.setType(ArrayType::get(axes, old.getElementType()));
  return true;
}

void settleAxisOrders(func::FuncOp function) {
  DenseSet<Value> changed;
  for (Operation &op : function.front()) {
    if (!isa<MapOp, ReduceOp, ContractOp>(op))
      continue;
    Value result = op.getResult(0);
    // A mask is never the array that is masked, so it comes last.
    SmallVector<Value> operands;
    for (bool masks : {false, true})
      for (Value operand : op.getOperands())
        if (elementTypeOf(operand).isInteger(1) == masks)
          operands.push_back(operand);
    Axes axes = axesAmong(unionOfAxes(operands), axesOf(result));
    auto isChanged = [&](Value operand) { return changed.contains(operand); };
    auto isFull = [&](Value operand) {
      return axesOf(operand).size() == axes.size();
    };
    if (axes.size() == axesOf(result).size() &&
        (llvm::any_of(operands, isChanged) ||
         (isa<MapOp>(op) && operands.size() > 1 &&
          llvm::any_of(operands, isFull))) &&
        reorder(result, axes))
      changed.insert(result);
  }
}

Value buildBefore(Operation *op, function_ref<Value(ArrayBuilder &)> build) {
  auto function = op->getParentOfType<func::FuncOp>();
  declareImpliedSizes(function);
  ArrayBuilder builder(function);
  builder.space.learnSizes(function);
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  return build(builder);
}

void replaceOps(func::FuncOp function,
                function_ref<Value(ArrayBuilder &, Operation *)> replace) {
  declareImpliedSizes(function);
  ArrayBuilder builder(function);
  builder.space.learnSizes(function);
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    builder.setInsertionPoint(&op);
    builder.setLoc(op.getLoc());
    if (Value array = replace(builder, &op)) {
      op.getResult(0).replaceAllUsesWith(array);
      op.erase();
    }
  }
  removeRedundantOps(function);
}

} // namespace ncd::diagram
