//===- AxisNames.cpp - Renaming the axes of unscheduled math --------------===//

#include "ncd/Dialect/Diagram/Build/AxisNames.h"

#include "ncd/Dialect/Diagram/Build/IndexSpace.h"
#include "ncd/Dialect/Diagram/IR/Origin.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace ncd::diagram {

using Rename = function_ref<StringAttr(StringAttr)>;

static void renameInType(Value value, Rename rename) {
  auto type = dyn_cast<ArrayType>(value.getType());
  if (!type)
    return;
  auto axes = llvm::map_to_vector(type.getAxes(), [&](Axis axis) {
    return Axis{rename(axis.name), axis.size};
  });
  value.setType(ArrayType::get(axes, type.getElementType(), type.getLevel()));
}

void renameAxes(Operation *op, Rename rename) {
  for (Value result : op->getResults())
    renameInType(result, rename);
  if (!isa<ReduceOp, ContractOp, ConcatOp, ExtentOp, AxisOp, IndexedOp>(op))
    return;
  for (StringRef key : {"axis", "axes", "extents"}) {
    Attribute value = op->getInherentAttr(key).value_or(Attribute());
    if (auto name = dyn_cast_or_null<StringAttr>(value))
      op->setAttr(key, rename(name));
    if (auto names = dyn_cast_or_null<ArrayAttr>(value))
      op->setAttr(key, ArrayAttr::get(op->getContext(),
                                      llvm::map_to_vector(
                                          names.getAsRange<StringAttr>(),
                                          [&](StringAttr name) -> Attribute {
                                            return rename(name);
                                          })));
  }
}

void renameAxes(func::FuncOp function, Rename rename) {
  Block &body = function.front();
  for (Value argument : body.getArguments())
    renameInType(argument, rename);
  for (Operation &op : body)
    renameAxes(&op, rename);
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}

void forEachAxisName(func::FuncOp function,
                     function_ref<void(StringAttr)> visit) {
  auto visitTypes = [&](TypeRange types) {
    for (Type type : types)
      if (auto array = dyn_cast<ArrayType>(type))
        for (Axis axis : array.getAxes())
          visit(axis.name);
  };
  visitTypes(function.getArgumentTypes());
  function.walk([&](Operation *op) {
    visitTypes(op->getResultTypes());
    if (auto declaration = dyn_cast<AxisOp>(op))
      visit(declaration.getAxisAttr());
  });
}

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

SmallVector<Axis> getJoinedAxes(ConcatOp op) {
  SmallVector<Axis> axes;
  for (auto [input, name] : llvm::zip(op.getInputs(), op.getAxes())) {
    ArrayType type = arrayTypeOf(input);
    axes.push_back(type.getAxes()[type.find(cast<StringAttr>(name)).value()]);
  }
  return axes;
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
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  removeKnownSizes(body);
  LocationMerger merger;
  IRRewriter rewriter(function.getContext(), &merger);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

} // namespace ncd::diagram
