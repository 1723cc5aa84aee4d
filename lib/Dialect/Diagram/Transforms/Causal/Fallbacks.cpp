//===- Fallbacks.cpp - A guarded rewrite beside the original --------------===//

#include "Fallbacks.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"
#include "ncd/Dialect/Diagram/Transforms/Repairs.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace ncd::diagram {

/// Whether the result of `op` is NaN wherever it reads a NaN in `operand`.
static bool handsOnNaN(Operation *op, Value operand) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<ViewOp>(op);
  DenseSet<Value> spoiled;
  for (auto [input, element] :
       llvm::zip(map.getInputs(), map.getBody()->getArguments()))
    if (input == operand)
      spoiled.insert(element);
  for (Operation &scalar : map.getBody()->without_terminator())
    if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
            arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp, arith::ExtFOp,
            arith::TruncFOp>(scalar) &&
        scalar.getResult(0).getType().getIntOrFloatBitWidth() >= 16 &&
        llvm::any_of(scalar.getOperands(),
                     [&](Value each) { return spoiled.contains(each); }))
      spoiled.insert(scalar.getResult(0));
  return spoiled.contains(map.getBody()->back().getOperand(0));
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

void useWithFallbacks(func::FuncOp function, DenseMap<Value, Value> quick) {
  ArrayBuilder builder(function);
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(function.front()))) {
    auto guarded = llvm::filter_to_vector(
        SetVector<Value>(llvm::from_range, op->getOperands()),
        [&](Value operand) { return quick.contains(operand); });
    auto passes = [&](Value operand) {
      return llvm::all_of(operand.getUsers(),
                          [&](Operation *user) { return user == op; }) &&
             handsOnNaN(op, operand);
    };
    bool fuses = llvm::any_of(guarded, [&](Value operand) {
      return passes(operand) &&
             countElements(operand) == countElements(op->getResult(0));
    });
    IRMapping operands;
    for (Value operand : guarded) {
      if (fuses && passes(operand))
        operands.map(operand, quick.at(operand));
      else
        repair(builder, operand, quick.at(operand));
      quick.erase(operand);
    }
    if (fuses)
      quick[op->getResult(0)] =
          OpBuilder(op).clone(*op, operands)->getResult(0);
  }
}

} // namespace ncd::diagram
