//===- Steps.cpp - Maps of one scalar op each -----------------------------===//

#include "Steps.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace ncd::diagram::reversing {

Value Step::getArray(unsigned operand) {
  Operation *op = getOp() ? getOp() : &map.getBody()->back();
  auto argument = dyn_cast<BlockArgument>(op->getOperand(operand));
  return argument ? map.getInputs()[argument.getArgNumber()] : Value();
}

TypedAttr Step::getConstant(unsigned operand) {
  if (getArray(operand))
    return {};
  return getOp()
      ->getOperand(operand)
      .getDefiningOp<arith::ConstantOp>()
      .getValue();
}

std::optional<double> Step::getNumber(unsigned operand) {
  if (auto real = dyn_cast_or_null<FloatAttr>(getConstant(operand)))
    return real.getValueAsDouble();
  return std::nullopt;
}

SmallVector<Value, 3> Step::getOperands(ArrayBuilder &builder) {
  return llvm::map_to_vector<3>(llvm::seq(getNumOperands()), [&](unsigned n) {
    return getArray(n) ? getArray(n) : builder.splat(getConstant(n), {});
  });
}

static Value applyOp(ArrayBuilder &builder, Operation &op, ArrayRef<Axis> order,
                     ValueRange operands) {
  return builder.map(axesAmong(order, unionOfAxes(operands)), operands,
                     [&](ImplicitLocOpBuilder &b, ValueRange x) {
                       Operation *copy = b.clone(op);
                       copy->setOperands(x);
                       return copy->getResult(0);
                     });
}

Value Step::apply(ArrayBuilder &builder, ValueRange operands) {
  return applyOp(builder, *getOp(), axesOf(map), operands);
}

std::pair<Value, double> getConstantFactor(Value array) {
  std::optional<Step> step = getStep<arith::MulFOp, arith::DivFOp>(array);
  bool divides = step && step->is<arith::DivFOp>();
  for (unsigned side = divides; step && side < 2; ++side)
    if (std::optional<double> number = step->getNumber(side))
      return {step->getArray(1 - side), divides ? 1 / *number : *number};
  return {nullptr, 1};
}

bool isLongIndex(AffineExpr index) {
  constexpr size_t maxNodes = 64;
  return hasMoreNodes(index, maxNodes);
}

/// If not, only the map's location says where the math comes from.
static bool isInSameFile(Location map, Location scalar) {
  auto outer = dyn_cast<FileLineColLoc>(map);
  auto inner = dyn_cast<FileLineColLoc>(scalar);
  return outer && inner ? outer.getFilename() == inner.getFilename()
                        : !isa<CallSiteLoc, FusedLoc>(map);
}

static Value split(ArrayBuilder &builder, MapOp map) {
  DenseMap<Value, Value> arrays;
  for (auto [argument, input] :
       llvm::zip(map.getBody()->getArguments(), map.getInputs())) {
    // A step broadcasts by itself, and then shows which axes an operand lacks.
    auto copy = input.getDefiningOp<MapOp>();
    arrays[argument] =
        copy && !Step(copy).getOp() ? Step(copy).getArray(0) : input;
  }
  for (Operation &op : map.getBody()->without_terminator()) {
    builder.setLoc(isInSameFile(map.getLoc(), op.getLoc()) ? op.getLoc()
                                                           : map.getLoc());
    auto inputs = llvm::map_to_vector(op.getOperands(), [&](Value operand) {
      return arrays.lookup(operand);
    });
    arrays[op.getResult(0)] = applyOp(builder, op, axesOf(map), inputs);
  }
  return builder.arrange(arrays.lookup(map.getBody()->back().getOperand(0)),
                         axesOf(map));
}

Value composeViews(ArrayBuilder &builder, ViewOp outer) {
  IndexSpace &space = builder.space;
  auto inner = outer.getSource().getDefiningOp<ViewOp>();
  if (!inner)
    return {};
  DenseMap<AffineExpr, AffineExpr> places;
  for (auto [axis, index] : llvm::zip(axesOf(inner), space.getIndices(outer))) {
    if (!space.isWithin(index, space.sizeOf(axis)))
      return {};
    places[space.at(axis)] = index;
  }
  auto indices =
      llvm::map_to_vector(space.getIndices(inner), [&](AffineExpr index) {
        return space.simplify(index.replace(places));
      });
  if (llvm::any_of(indices, isLongIndex))
    return {};
  return builder.view(inner.getSource(), indices, axesOf(outer),
                      inner.getFillAttr());
}

void splitIntoSteps(func::FuncOp function) {
  replaceOps(function, [](ArrayBuilder &builder, Operation *op) {
    if (auto map = dyn_cast<MapOp>(op))
      return split(builder, map);
    auto view = dyn_cast<ViewOp>(op);
    return view ? composeViews(builder, view) : Value();
  });
}

/// Whether to move the map that gives `input` into `user`. A narrowing map
/// stays, since its result is a good place to cut a kernel.
static bool joins(Value input, MapOp user) {
  auto map = input.getDefiningOp<MapOp>();
  return map && llvm::all_equal(input.getUsers()) &&
         axesOf(map).size() == axesOf(user).size() &&
         !Step(map).is<arith::TruncFOp>();
}

static Value copyBody(OpBuilder &builder, MapOp map,
                      const IRMapping &elements) {
  IRMapping mapping;
  for (auto [argument, input] :
       llvm::zip(map.getBody()->getArguments(), map.getInputs()))
    mapping.map(argument, elements.lookup(input));
  for (Operation &op : map.getBody()->without_terminator())
    builder.clone(op, mapping);
  return mapping.lookup(map.getBody()->back().getOperand(0));
}

void joinSteps(func::FuncOp function) {
  removeRedundantOps(function);
  ArrayBuilder builder(function);
  for (MapOp map : llvm::to_vector(function.getOps<MapOp>())) {
    SetVector<Value> inputs, inner;
    for (Value input : map.getInputs()) {
      if (!joins(input, map))
        inputs.insert(input);
      else if (inner.insert(input))
        inputs.insert_range(input.getDefiningOp()->getOperands());
    }
    if (inner.empty())
      continue;
    builder.setInsertionPoint(map);
    builder.setLoc(map.getLoc());
    map.replaceAllUsesWith(builder.map(
        axesOf(map), inputs.getArrayRef(),
        [&](ImplicitLocOpBuilder &b, ValueRange x) {
          IRMapping elements;
          elements.map(inputs, x);
          for (Value input : inner)
            elements.map(input,
                         copyBody(b, input.getDefiningOp<MapOp>(), elements));
          return copyBody(b, map, elements);
        }));
    map.erase();
    for (Value input : inner)
      input.getDefiningOp()->erase();
  }
  removeRedundantOps(function);
}

} // namespace ncd::diagram::reversing
