//===- Fallbacks.cpp - A guarded rewrite beside the original --------------===//

#include "Fallbacks.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"
#include "ncd/Dialect/Diagram/Transforms/Repairs.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace ncd::diagram {

template <typename... Ops>
static bool isOneOf(OperationName op) {
  return ((op.getTypeID() == TypeID::get<Ops>()) || ...);
}

bool handsOnNaN(OperationName op, Type result) {
  return isOneOf<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                 arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp,
                 arith::ExtFOp, arith::TruncFOp>(op) &&
         result.getIntOrFloatBitWidth() >= 16;
}

/// Whether the result of `map` is NaN wherever it reads a NaN in `operand`.
static bool handsOnNaN(MapOp map, Value operand) {
  DenseSet<Value> spoiled;
  for (auto [input, element] :
       llvm::zip(map.getInputs(), map.getBody()->getArguments()))
    if (input == operand)
      spoiled.insert(element);
  for (Operation &scalar : map.getBody()->without_terminator())
    if (handsOnNaN(scalar.getName(), scalar.getResult(0).getType()) &&
        llvm::any_of(scalar.getOperands(),
                     [&](Value each) { return spoiled.contains(each); }))
      spoiled.insert(scalar.getResult(0));
  return spoiled.contains(map.getBody()->back().getOperand(0));
}

/// What a view makes of `along`, if the kernel of its source can write the view
/// instead. It cannot write through a shift along that axis, or a merge.
static std::optional<Axis> follow(ViewOp view, Axis along) {
  std::optional<Axis> found;
  bool divides = false;
  for (auto [axis, index] :
       llvm::zip(view.getWholeType().getAxes(), view.getMap().getResults())) {
    if (auto dim = dyn_cast<AffineDimExpr>(index); dim && axis == along)
      found = axesOf(view)[dim.getPosition()];
    index.walk([&](AffineExpr part) {
      divides |=
          llvm::is_contained({AffineExprKind::FloorDiv, AffineExprKind::CeilDiv,
                              AffineExprKind::Mod},
                             part.getKind());
    });
  }
  return divides ? std::nullopt : found;
}

static double countElements(Value array) {
  return countTypicalElements(axesOf(array));
}

static void repair(ArrayBuilder &builder, Value written, Value quick) {
  builder.setInsertionPointAfterValue(written);
  builder.setLoc(written.getLoc());
  Value repaired =
      builder.map(axesOf(written), {store(quick), written},
                  [](ImplicitLocOpBuilder &b, ValueRange x) {
                    return arith::SelectOp::create(
                        b, math::IsNaNOp::create(b, x[0]), x[1], x[0]);
                  });
  store(repaired).getDefiningOp()->setAttr(repairsAttrName,
                                           builder.getUnitAttr());
  written.replaceAllUsesExcept(repaired, repaired.getDefiningOp());
}

/// Adds an operand of `op` to its `result`, unless one kernel might then not
/// hold their repair. What it cannot hold would be computed on every call.
static bool join(Quick &result, Operation *op, Value operand, Quick part) {
  constexpr size_t maxSums = 4, maxOps = 64;
  std::optional<Axis> along;
  if (auto view = dyn_cast<ViewOp>(op)) {
    along = follow(view, part.along);
  } else if (auto map = dyn_cast<MapOp>(op); map && handsOnNaN(map, operand)) {
    along = part.along;
    part.ops += map.getBody()->getOperations().size() - 1;
  }
  part.sums += result.sums;
  part.ops = std::max(part.ops, result.ops);
  if (!along || part.sums > maxSums || part.ops > maxOps ||
      (result.sums && (result.scans || part.scans || result.along != *along)))
    return false;
  result = part;
  result.along = *along;
  return true;
}

void useWithFallbacks(func::FuncOp function, DenseMap<Value, Quick> quick) {
  ArrayBuilder builder(function);
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(function.front()))) {
    auto guarded = llvm::filter_to_vector(
        SetVector<Value>(llvm::from_range, op->getOperands()),
        [&](Value operand) { return quick.contains(operand); });
    Quick result{.sums = 0};
    SmallVector<Value> passing;
    for (Value operand : guarded)
      if (llvm::all_of(operand.getUsers(),
                       [&](Operation *user) { return user == op; }) &&
          join(result, op, operand, quick.at(operand)))
        passing.push_back(operand);
    bool fuses = llvm::any_of(passing, [&](Value operand) {
      return countElements(operand) == countElements(op->getResult(0));
    });
    IRMapping operands;
    for (Value operand : guarded) {
      if (fuses && llvm::is_contained(passing, operand))
        operands.map(operand, quick.at(operand).array);
      else
        repair(builder, operand, quick.at(operand).array);
      quick.erase(operand);
    }
    if (!fuses)
      continue;
    result.array = OpBuilder(op).clone(*op, operands)->getResult(0);
    quick[op->getResult(0)] = result;
  }
}

} // namespace ncd::diagram
