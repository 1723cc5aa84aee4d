//===- Picks.cpp - One element of a row that is also reduced --------------===//

#include "Picks.h"
#include "MapParts.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"

using namespace mlir;

namespace ncd::diagram {

/// Whether maps lead from a product to a reduction along `axis`, and none to a
/// result, from which a gather could read the same bits.
static bool isOnlyReduced(Value product, Axis axis) {
  SetVector<Value> reached;
  reached.insert(product);
  bool reduced = false;
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers()) {
      if (isa<func::ReturnOp>(user))
        return false;
      reduced |= isa<ReduceOp>(user) && hasAxis(reached[next], axis) &&
                 !hasAxis(user->getResult(0), axis);
      if (isa<MapOp, ViewOp>(user))
        reached.insert(user->getResult(0));
    }
  return reduced;
}

/// `array` and what it is made from, past the ops that `enters` accepts.
static SetVector<Value> collect(Value array, function_ref<bool(Value)> enters) {
  SetVector<Value> found;
  found.insert(array);
  for (size_t next = 0; next < found.size(); ++next)
    if (Operation *op = found[next].getDefiningOp(); op && enters(found[next]))
      found.insert_range(op->getOperands());
  return found;
}

/// The axis along which data chooses, if the gather takes one element a row.
static std::optional<Axis> findPickedAxis(IndexSpace &space, GatherOp op) {
  std::optional<Axis> picked;
  if (op.getIndices().size() != 1)
    return std::nullopt;
  for (auto [axis, index] :
       llvm::zip(axesOf(op.getSource()), space.getIndices(op)))
    if (!picked && index == space.valueOf(op.getIndices().front()))
      picked = axis;
    else if (index != space.at(axis) || !hasAxis(op, axis))
      return std::nullopt;
  auto isNew = [&](Axis axis) {
    return axis.size != 1 && (axis == picked || !hasAxis(op.getSource(), axis));
  };
  return llvm::any_of(axesOf(op), isNew) ? std::nullopt : picked;
}

static Value pick(ArrayBuilder &b, GatherOp op) {
  std::optional<Axis> along = findPickedAxis(b.space, op);
  if (!along || along->size == 1)
    return {};
  auto isMapOfRows = [&](Value array) {
    return hasAxis(array, *along) && array.getDefiningOp<MapOp>();
  };
  Value label = op.getIndices().front();
  auto products = llvm::filter_to_vector(
      collect(op.getSource(), isMapOfRows), [&](Value array) {
        return array.getDefiningOp<ContractOp>() && hasAxis(array, *along) &&
               isOnlyReduced(array, *along);
      });
  // A label that is found from the row would need a second pass.
  if (products.size() != 1 ||
      collect(label, [](Value) { return true; }).contains(products.front()))
    return {};

  // The row is picked from where its readers part, so that only one is held.
  Value row = products.front();
  while (row.hasOneUse() && isa<MapOp>(*row.user_begin()))
    row = row.user_begin()->getResult(0);

  Type wide = b.getI64Type();
  auto compare = [&](arith::CmpIPredicate test, Value lhs, Value rhs) {
    return b.apply<arith::CmpIOp>({lhs, rhs}, test);
  };
  Value place = b.evaluate(b.space.valueOf(label), wide);
  Value inside = compare(arith::CmpIPredicate::ult, place,
                         b.evaluate(b.space.sizeOf(*along), wide));
  Type narrow =
      along->isDynamic() || along->size > INT32_MAX ? wide : b.getI32Type();
  Value chosen = compare(arith::CmpIPredicate::eq, b.positions(*along, narrow),
                         b.convert(place, narrow));
  DenseMap<Value, Value> known;
  std::function<Value(Value)> read = [&](Value array) -> Value {
    if (!hasAxis(array, *along) || known.contains(array))
      return known.lookup_or(array, array);
    Value element;
    if (array == row) {
      Value alone = b.apply<arith::SelectOp>(
          {chosen, array, b.zeros(elementTypeOf(array), {})});
      element =
          b.reduce(Combiner::Add, alone, axesWithout(axesOf(alone), *along));
    } else if (auto map = array.getDefiningOp<MapOp>()) {
      auto inputs = llvm::map_to_vector(map.getInputs(), read);
      element = applyAgain(b, map, unionOfAxes(inputs), inputs);
    } else {
      auto indices = llvm::map_to_vector(axesOf(array), [&](Axis axis) {
        return axis == *along ? b.space.valueOf(label) : b.space.at(axis);
      });
      element = b.view(array, indices, b.space.getAxes(indices));
    }
    return known[array] = element;
  };
  return b.arrange(b.apply<arith::SelectOp>({inside, read(op.getSource()),
                                             b.zeros(elementTypeOf(op), {})}),
                   axesOf(op));
}

void pickFromReducedRows(func::FuncOp function) {
  if (llvm::any_of(function.getOps<GatherOp>(), [](GatherOp op) {
        return isa_and_present<MapOp, ContractOp>(
            op.getSource().getDefiningOp());
      }))
    replaceOps(function, [](ArrayBuilder &builder, Operation *op) {
      auto gather = dyn_cast<GatherOp>(op);
      return gather ? pick(builder, gather) : Value();
    });
}

} // namespace ncd::diagram
